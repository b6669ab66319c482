"""What every other package shares: errors, argument checks, numbers as text, and devices."""

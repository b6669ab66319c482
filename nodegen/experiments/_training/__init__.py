"""The one trainer and the one integrator behind all three experiments."""

"""The engine behind ``certify_curve``: from a field to the curve that is certified."""

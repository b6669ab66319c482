"""The engine behind ``certify_table``: split the rows, find subjects, and bound the errors."""

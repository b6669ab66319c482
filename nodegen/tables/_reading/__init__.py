"""The engine behind ``read_table``: from a file's lines to checked columns."""

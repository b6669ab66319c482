"""Sound bounds on a field's Lipschitz constant and offset, from what its ``forward`` computes."""

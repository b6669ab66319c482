"""The passes through a network, its gradient flow, and the solver that follows the flow."""

"""Effects, the Born map with its adjoint, and the likelihood."""

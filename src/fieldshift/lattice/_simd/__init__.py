"""Vector code that Numba would not find by itself. Nothing outside ``lattice`` uses it."""

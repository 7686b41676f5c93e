"""Reproductions of the two papers, and the values that they print."""

"""A model's derivatives through third order, and the check that they predict it."""

"""Studies of kind ``dali``: parameter bias in a model of a Gaussian data vector."""

"""Studies of kind ``fit``: σ8 and the bias coefficients of a user's own field."""

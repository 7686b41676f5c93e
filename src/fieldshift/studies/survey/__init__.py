"""Studies of kind ``survey``: the error on σ8 and its shifts, from the posterior with noise."""

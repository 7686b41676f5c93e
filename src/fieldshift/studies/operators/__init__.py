"""Studies of kind ``operators``: A, and the shifts from operators that a model leaves out."""

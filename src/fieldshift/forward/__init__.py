"""Forward models: from a linear field to a galaxy field, with the gradient."""

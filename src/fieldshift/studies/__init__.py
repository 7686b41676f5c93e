"""The kinds of study that a config can hold."""

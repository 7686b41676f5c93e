"""Studies of kind ``mocks``: what an analysis of mock galaxy fields really infers."""

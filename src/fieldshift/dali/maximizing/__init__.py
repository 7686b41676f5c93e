"""The maximum of a posterior that grows out of the fiducial point, and any others."""

"""The model of Table 1 of the paper "Non-Gaussian Parameter Bias"."""

import numpy as np

__all__ = ["predict"]


def predict(theta: np.ndarray) -> np.ndarray:
    """Two observables, cubic in (u, v), for one point or for rows of points."""
    u, v = theta[..., 0] - 0.15, theta[..., 1] - 0.05
    first = 1 + 1.4 * u + 0.15 * v + 0.2 * u * u + 0.06 * u * v
    second = 0.8 + 10 * (v + u * u * (1.8 - 0.3 * u) + 0.2 * u * v)
    return np.stack([first, second], axis=-1)

"""How good the derivatives are, and whether they constrain every direction."""

import numpy as np

from fieldshift.dali.expansion import Expansion
from fieldshift.errors import InputError

__all__ = ["derivative_accuracy", "refuse_unconstrained"]


def refuse_unconstrained(expansion: Expansion, errors: np.ndarray, names: tuple[str, ...]) -> None:
    """Raise if some combination of parameters changes the model by no more than its error.

    ``errors`` are the whitened errors of the first derivatives, (parameters, data).
    """
    lengths = np.linalg.norm(expansion.first, axis=1)
    doubts = np.linalg.norm(errors, axis=1)
    free = lengths <= doubts
    if not free.any():
        square = np.linalg.qr((expansion.first / lengths[:, None]).T, mode="r")
        _, values, directions = np.linalg.svd(square)
        values = np.pad(values, (0, expansion.size - len(values)))
        floors = 1e-8 + 3 * np.linalg.norm(directions * doubts / lengths, axis=1)
        free = np.linalg.norm(directions[values <= floors], axis=0) > 1e-3
    if free.any():
        listed = ", ".join(name for name, loose in zip(names, free, strict=True) if loose)
        subject = listed if free.sum() == 1 else f"a combination of {listed}"
        raise InputError(
            f"{subject} is unconstrained: at the fiducial point the data don't depend on it, "
            "within the model's precision; fix a parameter or give it a prior_sigma"
        )


def derivative_accuracy(
    expansion: Expansion, errors: np.ndarray, steps: np.ndarray
) -> dict[int, tuple[float, float]]:
    """For each order, the Frobenius norm of the derivatives and an estimate of that of their error.

    Data are whitened and parameters are in units of σ. In units of the steps, a mixed derivative
    is taken to be as wrong as the unmixed ones of its parameters, whose ``errors`` are measured.
    """
    table, sigma = expansion.table, expansion.sigma
    lengths = np.einsum("tr,tr->t", expansion.packed, expansion.packed)
    squares = lengths * table.powers(sigma[None])[:, 0] ** 2
    gains = (sigma / steps) ** 2
    accuracy = {}
    for order in (1, 2, 3):
        in_steps = (errors[order - 1] ** 2).sum(axis=1) * steps ** (2 * order)
        error = np.sqrt(in_steps @ gains * gains.sum() ** (order - 1))
        accuracy[order] = float(np.sqrt(squares[table.index[order]].sum())), float(error)
    return accuracy

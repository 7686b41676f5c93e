"""How good the derivatives are, and whether they constrain every direction."""

import numpy as np

from fieldshift.dali.expansion import Expansion

__all__ = ["derivative_accuracy", "undetermined"]

EXACT = 1e-6
"""The relative error of slopes under which one that is lost in its error counts as zero."""


def undetermined(expansion: Expansion, errors: np.ndarray, names: tuple[str, ...]) -> str:
    """What to tell the user if the slopes leave some direction without a Fisher error, or nothing.

    Args:
        expansion: With the priors' rows.
        errors: The whitened errors of its first derivatives, (parameters, data).
        names: Of the free parameters.
    """
    lengths = np.linalg.norm(expansion.first, axis=1)
    doubts = np.linalg.norm(errors, axis=1)
    free, flat = lengths <= doubts, not lengths.all()
    if not free.any():
        square = np.linalg.qr((expansion.first / lengths[:, None]).T, mode="r")
        _, values, directions = np.linalg.svd(square)
        values = np.pad(values, (0, expansion.size - len(values)))
        floors = np.linalg.norm(directions * doubts / lengths, axis=1)
        lost = values <= 1e-11 + np.where(floors < EXACT, 10, 2.5) * floors
        free, flat = np.linalg.norm(directions[lost], axis=0) > 1e-3, values[-1] < EXACT
    if not free.any():
        return ""
    listed = ", ".join(np.array(names)[free])
    subject = listed if free.sum() == 1 else f"a combination of {listed}"
    if flat:
        return (
            f"{subject} is unconstrained: at the fiducial point the data don't depend on it; fix "
            "a parameter or give it a prior_sigma"
        )
    return (
        f"the slope in {subject} is lost in the model's numerical noise, so no error can be given "
        "for it; make the model more precise, fix a parameter or give it a prior_sigma"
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

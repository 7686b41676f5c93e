"""Whether derivatives constrain every direction, and predict their model a σ away.

What a right cubic misses falls as the fourth power of the distance. A wrong third derivative
misses by the third power, and a wrong slope by the first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fieldshift.dali.expansion import Expansion
from fieldshift.dali.posterior import noise_variance

__all__ = ["Miss", "accuracy", "undetermined", "unexplained_miss"]

TOLERANCE = 0.03
"""A miss one σ away, in σ of the data, that needs no explanation."""
HALVINGS = 8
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


def accuracy(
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


@dataclass(frozen=True)
class Miss:
    """What neither truncation nor noise explains."""

    size: float
    """One σ away, in σ of the data."""
    power: float
    """Of the distance with which it grows."""


def unexplained_miss(
    expansion: Expansion,
    predict: Callable[[np.ndarray], np.ndarray],
    noise: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
) -> Miss | None:
    """The worst miss of an expansion that fails, or None if it holds.

    Along each ray the distance is halved until the miss is negligible. Unless it was so at once,
    some halving must have cut it as only truncation does.

    Args:
        expansion: The cubic to be judged.
        predict: The true model, whitened as the expansion is; NaN where it fails.
        noise: Whitened samples of the model's noise, (samples, rows).
        limits: The lowest and the highest offsets at which the model may be called.
    """
    rays = _rays(expansion, *limits)
    allowance = 3 * np.sqrt((noise**2).sum(axis=1).mean())
    sizes = np.full((HALVINGS, len(rays)), np.nan)
    going, explained = np.ones(len(rays), dtype=bool), np.zeros(len(rays), dtype=bool)
    last: dict[int, np.ndarray] = {}
    for halvings, distance in enumerate(0.5 ** np.arange(HALVINGS)):
        points = distance * rays[going]
        with np.errstate(all="ignore"):
            misses = predict(points) - expansion.predict(points)
        for ray, miss in zip(np.flatnonzero(going).tolist(), misses, strict=True):
            if not np.abs(miss).max() < 1e100:
                continue
            sizes[halvings, ray] = np.linalg.norm(miss)
            going[ray] = sizes[halvings, ray] > TOLERANCE * distance + allowance
            if ray in last:
                # Truncation leaves a 16th of the last miss, and a wrong cubic term an 8th.
                along = last[ray] / (size := np.linalg.norm(last[ray]))
                doubt = TOLERANCE / 6 + 2 * np.sqrt(noise_variance(noise, along))
                explained[ray] |= miss @ along < size / 10 + doubt * (halvings == 1)
            else:
                explained[ray] = not going[ray]
            last[ray] = miss
        if not going.any():
            break
    if not (failed := going | ~explained).any():
        return None
    whole, half = np.nan_to_num(sizes[:2, failed], nan=TOLERANCE) + 1e-100
    return Miss(float(whole.max()), float(np.log2(whole / half)[whole.argmax()]))


def _rays(expansion: Expansion, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Points one σ away: along each parameter's weakest direction, and in two that mix them all."""
    root, size = expansion.root, expansion.size
    mixed = np.random.default_rng(0).normal(size=(2, size))
    signs = (-1) ** np.arange(size)[:, None]
    units = np.vstack([signs * root.T, mixed if size > 1 else -root.T])
    rays = units / np.linalg.norm(units, axis=1, keepdims=True) @ root
    both = np.clip([rays, -rays], lower, upper)
    lost = np.linalg.norm((both - [rays, -rays]) / expansion.sigma, axis=2)
    rays = both[lost.argmin(axis=0), np.arange(len(rays))]
    return rays / np.maximum(np.linalg.norm(rays @ expansion.first, axis=1, keepdims=True), 1)

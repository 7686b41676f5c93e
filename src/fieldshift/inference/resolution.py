"""How far A could move with what a table of P(k) leaves out, between its rows and below them."""

import numpy as np

from fieldshift.inference.ensemble import quadrature_fisher
from fieldshift.inference.power import FINE_STEP, PowerSpectrum
from fieldshift.inference.subtraction import Operators
from fieldshift.quadrature import diverges

__all__ = ["table_errors"]

POINTS = 500
"""Few will do, since the spectra that are compared share them."""
STRETCHES = (0.92, 1, 1.08)
"""Of the default spectrum along k, so that its wiggles meet the rows at several phases."""


def table_errors(
    table: PowerSpectrum, operators: Operators, cutoff: float, *, jacobian: bool = True
) -> tuple[float, float]:
    """The largest change of any A_ij, over √(A_ii A_jj), from the table's spacing and its start.

    Args:
        table: The rows as they were given, not yet ``refined``.
        operators: Of any orders. Those that have no quadrature are passed over.
        cutoff: That of the linear field, in h/Mpc.
        jacobian: Whether A has its Jacobian term, which cancels much of what long modes add.
    """
    spectrum, box = table.refined(), 2 * np.pi / table.k[0]
    usable = {
        name: each
        for name, each in operators.items()
        if each.order > 1
        and not any(diverges(each, p, cutoff) for p in (spectrum, spectrum.continued()))
    }
    groups = [
        {name: each for name, each in usable.items() if each.order == order}
        for order in {each.order for each in usable.values()}
    ]

    def matrices(power: PowerSpectrum) -> list[np.ndarray]:
        found = (
            quadrature_fisher(
                group, power, box=box, cutoff=cutoff, jacobian=jacobian, points=POINTS
            )
            for group in groups
        )
        return [fisher.total.mean(axis=0) for fisher in found]

    def largest_change(others: list[PowerSpectrum]) -> float:
        changes = [
            np.abs((moved - matrix) / np.sqrt(np.outer(*[np.diag(matrix)] * 2))).max()
            for other in others
            for moved, matrix in zip(matrices(other), central, strict=True)
        ]
        return float(np.max(changes, initial=0))

    central = matrices(spectrum)
    return largest_change(_between_rows(table, cutoff)), largest_change([spectrum.continued()])


def _between_rows(table: PowerSpectrum, cutoff: float) -> list[PowerSpectrum]:
    """The spectrum with the errors that these rows would make of the default one, which is known.

    They are scaled by how much rougher or smoother the table is, so a power law has none.
    """
    if not (np.diff(np.log(table.k))[table.k[:-1] < cutoff] > FINE_STEP).any():
        return []
    default, spectrum = PowerSpectrum.default(), table.refined()
    sampled = [PowerSpectrum(table.k, default(stretch * table.k)) for stretch in STRETCHES]
    scale = _roughness(table, cutoff) / np.mean([_roughness(each, cutoff) for each in sampled])
    errors = (
        np.log(default(stretch * spectrum.k) / each.refined().power)
        for stretch, each in zip(STRETCHES, sampled, strict=True)
    )
    return [
        PowerSpectrum(spectrum.k, spectrum.power * np.exp(np.clip(scale * error, -1, 1)))
        for error in errors
    ]


def _roughness(table: PowerSpectrum, cutoff: float) -> float:
    """How far the rows about and below the cutoff lie from the line through their neighbours."""
    x, y = np.log(table.k), np.log(table.power)
    kinks = np.diff(np.diff(y) / np.diff(x)) * np.minimum(np.diff(x)[1:], np.diff(x)[:-1])
    return float(np.abs(kinks) @ np.diff(np.minimum(table.k, cutoff))[:-1]) + 1e-300

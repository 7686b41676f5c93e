"""The maximum of the marginalized posterior, with errors from its own curvature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.eulerian import TIED
from fieldshift.posterior.ascent import Ascent, NoMaximum
from fieldshift.posterior.forward import Coefficients
from fieldshift.posterior.marginal import Posterior
from fieldshift.posterior.parameters import Parameters, free_coefficients, physical_parameters
from fieldshift.posterior.relations import linear_map

__all__ = ["Fit", "fit_coefficients", "fit_physical", "maximize"]

# In σ: how near one probe goes to the maximum, and the error that the solves may leave.
APPROACH, SOLVES = 0.3, 0.001
DIFFERENCE = 20
"""The step that gives the curvature, in units of the solves' error. A fit ends within one."""
LOOSER = 30
"""How much less precise the solves are during the approach."""
MOST_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    names: tuple[str, ...]
    value: np.ndarray
    curvature: np.ndarray
    """−∂² ln 𝒫 at the maximum."""
    probe_covariance: np.ndarray
    """How far other probes would move the maximum."""

    @property
    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self.curvature) + self.probe_covariance

    @property
    def sigma(self) -> np.ndarray:
        """The error to quote: from the curvature and the probes together."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def error(self) -> np.ndarray:
        """The probes' part of ``sigma``."""
        return np.sqrt(np.diag(self.probe_covariance))

    def __getitem__(self, name: str) -> float:
        return float(self.value[self.names.index(name)])

    def __str__(self) -> str:
        rows = zip(self.names, self.value, self.sigma, strict=True)
        return "\n".join(f"{name} = {value:.5g} ± {sigma:.2g}" for name, value, sigma in rows)


def fit_coefficients(
    posterior: Posterior, names: Sequence[str], *, fixed: Coefficients | None = None
) -> Fit:
    """Fit some coefficients, starting from the linear model of Eq. 3.8.

    Args:
        posterior: Of one field.
        names: The operators whose coefficients vary.
        fixed: The coefficients of the others, which are 0 by default, or 1 for ``delta``.
    """
    start = linear_map(posterior.model, posterior.galaxies) if "delta" in names else {}
    return maximize(posterior, free_coefficients(names, {**start, **(fixed or {})}))


def fit_physical(posterior: Posterior, operators: Sequence[str] | None = None) -> Fit:
    """Fit α and the biases, for the named ``operators`` of the model: by default all of them."""
    model = posterior.model
    operators = list(model.operators if operators is None else operators)
    model.require(operators)
    start = linear_map(model, posterior.galaxies)
    start |= {name: start.get(parent, 0) for name, (parent, _) in TIED.items()}
    return maximize(posterior, physical_parameters({n: model.orders[n] for n in operators}, start))


def maximize(posteriors: Posterior | Sequence[Posterior], parameters: Parameters) -> Fit:
    """The maximum of a posterior. Raises ``NotSingleValued`` or ``NoMaximum`` if there is none.

    Args:
        posteriors: That of one field, or those of independent fields for their joint maximum.
        parameters: What varies, and where it starts.
    """
    given = [posteriors] if isinstance(posteriors, Posterior) else posteriors
    fields = [posterior.with_field(posterior.galaxies) for posterior in given]
    modes = sum(posterior.lattice.mode_count for posterior in fields)
    for posterior in fields:
        if posterior.probe_count < 2:
            raise InputError("a fit needs two or more probes, to measure their noise")
        posterior.tolerance = max(SOLVES / modes**0.5, posterior.model.tolerance)
    try:
        ascent = _ascend(fields, parameters, DIFFERENCE * fields[0].tolerance * modes**0.5)
    except NoMaximum as failure:
        raise NoMaximum(
            f"{failure}, with {modes} modes at ε = {fields[0].model.epsilon:.3g}. Raise `box` or "
            "fit fewer parameters; if ε is above a few percent, lower `cutoff` or `growth`"
        ) from None

    noise = np.zeros_like(ascent.curvature)
    for posterior in fields:
        if not posterior.is_dense:
            probes = range(posterior.probe_count)
            scores = [parameters.score(posterior, ascent.point, probes=[one]) for one in probes]
            noise += np.cov(np.transpose(scores)) / len(scores)
    values, slopes = parameters.report(ascent.point + ascent.step)
    to_variables, moves = np.linalg.inv(slopes), slopes @ np.linalg.inv(ascent.curvature)
    return Fit(
        names=tuple(values),
        value=np.array(list(values.values())),
        curvature=to_variables.T @ ascent.curvature @ to_variables,
        probe_covariance=moves @ noise @ moves.T,
    )


def _ascend(fields: Sequence[Posterior], parameters: Parameters, difference: float) -> Ascent:
    def exact(point: np.ndarray) -> np.ndarray:
        return np.sum([parameters.score(each, point) for each in fields], axis=0)

    def rough(point: np.ndarray) -> np.ndarray:
        scores = [parameters.score(p, point, probes=None if p.is_dense else [0]) for p in fields]
        return np.sum(scores, axis=0)

    start = parameters.origin
    scale = np.sum([parameters.scale(each, start) for each in fields], axis=0)
    ascent = Ascent(start, rough(start), scale, difference)
    for posterior in fields:
        posterior.tolerance *= LOOSER
    ascent.climb(rough, APPROACH)
    for posterior in fields:
        posterior.tolerance /= LOOSER
    ascent.gradient = exact(ascent.point)
    for _ in range(MOST_ROUNDS):
        ascent.climb(exact, difference / 3)
        is_positive = ascent.adopt(ascent.differences(exact, ascent.gradient))
        if is_positive and ascent.distance < difference:
            return ascent
    raise NoMaximum("the posterior is flat in some direction")

"""The model's slope, curvature and noise along each axis, and the steps that follow from them.

All three are measured over about a σ, where the derivatives are used. Short steps alone would
agree with each other on the slope between two jumps of a Boltzmann code.
"""

import numpy as np

from fieldshift.dali.derivatives.axis import AxisFit, fit_within_scale
from fieldshift.dali.probes import Probes
from fieldshift.errors import InputError

__all__ = ["Axes"]

CENTRAL, ONE_SIDED = np.array([1, -0.87, 0.46, -0.37]), np.array([1, 0.73, 0.46, 0.19])
"""Uneven, so that rounding inside the model can't line up with the points."""
ROUGH = 1e-6
"""Noise above this, in σ, is more than a smooth model's points could hide."""
SLOPE_ERROR = 0.01
"""The aim, as the error in σ of the prediction one marginal σ away."""


class Axes:
    """Calls the model along the axes, and keeps a fit of each.

    ``lower`` and ``upper`` are the bounds, drawn in where the model turns out to fail.
    """

    def __init__(self, evaluate: Probes) -> None:
        self.evaluate = evaluate
        self.space = space = evaluate.space
        self.prediction = evaluate.at(space.centre)
        # Steps come from all the data, so that every scale cut shares them.
        self.whiten = whiten = evaluate.likelihood(self.prediction)
        self.signal = max(float(np.linalg.norm(whiten(self.prediction))), 1)
        self.lower, self.upper = space.lower.copy(), space.upper.copy()
        self._known: list[dict[float, np.ndarray]] = [{} for _ in space.names]
        self._lines: list[list[float]] = [[] for _ in space.names]
        self._fits: dict[tuple[int, int, float], AxisFit] = {}
        self._peaks = np.zeros(space.size)
        """The change, in σ, that each axis reached while its first length was sought."""
        self._add_lines(self._first_lengths())

    def each(self, name: str) -> np.ndarray:
        """One field of every axis's fit."""
        fits = [self._fit(axis, 1e-16 * self.signal) for axis in range(self.space.size)]
        # Jumps and glitches that one axis has met may lie in wait on the others.
        if (shared := max(fit.noise for fit in fits) / 2) > ROUGH:
            fits = [f if f.noise > shared else self._fit(a, shared) for a, f in enumerate(fits)]
        return np.array([getattr(fit, name) for fit in fits])

    @property
    def root(self) -> np.ndarray:
        """Of the inverse Fisher matrix, which the slopes' own errors keep finite."""
        slopes = self.whiten(self.each("derivatives")[:, 0])
        rows = np.hstack([slopes, self.space.prior, np.diag(self.each("slope_error") / 10)])
        lengths = np.linalg.norm(rows, axis=1)
        return np.linalg.inv(np.linalg.qr((rows / lengths[:, None]).T, mode="r")).T / lengths

    @property
    def sigma(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=0)

    def refine(self, calls: int) -> None:
        """Add points until each axis has some near σ, and a slope as good as its noise allows."""
        # What the first points leave unexplained may be noise or curvature. Closer ones will tell.
        first, noise = np.array([lines[0] for lines in self._lines]), self.each("noise")
        unclear = (first > self.each("scale") / 30) | (noise > 1e-3 * self._peaks)
        self._add_lines(np.where(unclear, first / 12, np.nan))
        falling = (1e-3 * self._peaks < self.each("noise")) & (self.each("noise") < noise / 3)
        self._add_lines(np.where(falling | (first > self.each("scale") / 4), first / 60, np.nan))
        for attempt in range(5):
            sigma, scale = self.sigma, self.each("scale")
            longest = np.array([max(lines) for lines in self._lines])
            noisy = self.each("slope_error") * sigma > SLOPE_ERROR
            lengths = np.where(noisy, np.maximum(sigma, 4 * longest), sigma)
            # Noise can pass for curvature, so a noisy axis looks beyond the scale that it shows.
            reach = scale * np.where(noisy & (longest < scale), 2, 1 / 4)
            lengths = np.min([lengths, reach, 100 * longest, self._room], axis=0)
            pairs = zip(lengths, self._lines, strict=True)
            chosen = noisy | [np.abs(np.log(x / np.array(lines))).min() > 1 for x, lines in pairs]
            if not chosen.any() or (attempt > 1 and self.evaluate.calls + 4 * chosen.sum() > calls):
                return
            self._add_lines(np.where(chosen, lengths, np.nan))

    def steps(self, order: int, stretch: float = 1) -> np.ndarray:
        """For central differences of ``order`` 1 or 3, balancing noise against truncation."""
        noise, power = self.each("noise"), 1 / (order + 2)
        ratio = noise / self.each("height") / (10 if order == 3 else 1)
        balanced = self.each("scale") * np.maximum(ratio**power, 0.0005 if order == 3 else 0)
        # An axis that is straight here may still bend the others, so go only as far as noise asks.
        squares = (self.whiten(self.each("derivatives")[:, 0]) ** 2).sum(axis=1)
        rounding = np.sqrt(squares) / (squares + (self.space.prior**2).sum(axis=1) + 1e-300)
        useful = np.maximum(3 * noise**power, np.minimum(300 * noise, 3)) * self.sigma
        useful = np.maximum(useful, 10.0 ** (order - 6) * self.signal * rounding)
        reach = [np.abs(list(known)).max() for known in self._known]
        steps = stretch * np.minimum(balanced, useful)
        steps = np.min([steps, reach, (self.upper - self.lower) / 8.001], axis=0)
        return np.where(np.isnan(self.space.steps) | (order == 1), steps, self.space.steps)

    def changes(self, offsets: np.ndarray) -> np.ndarray:
        """The predictions less the fiducial one; NaN where the model fails."""
        changes = self.evaluate(self.space.arguments(offsets))
        changes -= self.prediction
        empty = self.evaluate.counts[self.prediction[self.evaluate.counts] == 0]
        if len(rising := empty[(changes[:, empty] > 0).any(axis=0)]):
            raise InputError(
                f"data point {np.searchsorted(self.evaluate.points, rising[0])} expects no count "
                "at the fiducial point but some next to it, which leaves no Fisher error; add a "
                "background, or move the fiducial point"
            )
        return changes

    def explore(self, offsets: np.ndarray) -> np.ndarray:
        """``changes`` with no call beyond a constraint, unless the fiducial point is on it."""
        clear = self.space.excess(np.zeros((1, self.space.size)))[0] < 0
        allowed = (self.space.excess(offsets)[:, clear] <= 0).all(axis=1)
        changes = np.full((len(offsets), len(self.prediction)), np.nan)
        changes[allowed] = self.changes(offsets[allowed])
        return changes

    def learn(self, offsets: np.ndarray, changes: np.ndarray) -> None:
        """Take in those of the points that lie on an axis."""
        for row in np.flatnonzero(np.count_nonzero(offsets, axis=1) == 1):
            axis = int(np.abs(offsets[row]).argmax())
            x, known = float(offsets[row, axis]), self._known[axis]
            if np.abs(changes[row]).max() < 1e100:
                known[x] = changes[row].copy()
            elif self.lower[axis] <= x <= self.upper[axis]:
                edge = max((each for each in known if 0 < each / x < 1), key=abs, default=0)
                (self.upper if x > 0 else self.lower)[axis] = edge

    def undefined(self) -> InputError:
        return InputError(f"{self.evaluate.failure}; if it is undefined there, set bounds")

    @property
    def _room(self) -> np.ndarray:
        return np.maximum(self.upper, -self.lower)

    def _fit(self, axis: int, floor: float) -> AxisFit:
        known = self._known[axis]
        if (key := (axis, len(known), floor)) not in self._fits:
            offsets = np.array(sorted(known, key=abs))
            changes = np.array([known[x] for x in offsets])
            self._fits[key] = fit_within_scale(
                offsets, changes, self.whiten, floor, self._peaks[axis]
            )
        return self._fits[key]

    def _add_lines(self, lengths: np.ndarray) -> None:
        """Four more points on each axis that has a length."""
        offsets = [np.zeros((0, self.space.size))]
        for axis in np.flatnonzero(~np.isnan(lengths)):
            above, below = np.minimum(lengths[axis], [self.upper[axis], -self.lower[axis]])
            if min(above, below) > 0.3 * lengths[axis]:
                nodes = CENTRAL * np.where(CENTRAL > 0, above, below)
            else:
                nodes = ONE_SIDED * (above if above > below else -below)
            self._lines[axis].append(lengths[axis])
            nodes *= 0.93 ** len(self._lines[axis])
            offsets.append(np.outer(nodes, np.eye(self.space.size)[axis]))
        self.learn(points := np.vstack(offsets), self.explore(points))
        if (few := np.array([len(known) < 4 for known in self._known])).any():
            if not self._room[few].all() or max(map(len, self._lines)) > 5:
                raise self.undefined()
            self._add_lines(np.where(few, self._room.clip(max=lengths), np.nan))

    def _first_lengths(self) -> np.ndarray:
        """Lengths over which the data change by a few σ, found with no idea of the units."""
        space = self.space
        side = np.where(space.upper >= -space.lower, 1, -1)
        with np.errstate(divide="ignore"):
            ceiling = np.minimum(self._room, 2 / np.linalg.norm(space.prior, axis=1))
        natural = np.where(space.fiducial == 0, 0.1, np.abs(space.fiducial))
        natural = np.where(np.isfinite(ceiling), np.maximum(natural, ceiling), natural)
        lengths = np.where(np.isnan(space.steps), 1e-2 * natural, space.steps).clip(max=ceiling)
        # Well above any noise that leaves the data's errors meaningful, and above rounding.
        aim = max(2 + 0.3 * np.sqrt(self.whiten.rows), 1e-2 * self.signal)
        sizes: list[dict[float, float]] = [{} for _ in space.names]
        searching = list(range(space.size))
        while searching:
            changes = self.explore(np.diag(side * lengths)[searching])
            with np.errstate(over="ignore", invalid="ignore"):
                norms = np.nan_to_num(np.linalg.norm(self.whiten(changes), axis=1), nan=np.inf)
            for axis, change, norm in zip(searching, changes, norms, strict=True):
                sizes[axis][lengths[axis]] = norm if norm < 1e100 else np.inf
                if norm < 100 * aim:
                    self._known[axis][side[axis] * lengths[axis]] = change
                lengths[axis] = _next_length(sizes[axis], aim, ceiling[axis])
            searching = [axis for axis in searching if lengths[axis] not in sizes[axis]]
        for axis, (name, length) in enumerate(zip(space.names, lengths, strict=True)):
            failed = [
                x for x, size in sizes[axis].items() if size == np.inf and x < 1e6 * natural[axis]
            ]
            if failed and not 1e-9 * self.signal < sizes[axis][length] < np.inf:
                self.changes(np.diag(side * min(failed))[[axis]])
                raise self.undefined()
            if not sizes[axis][length] and not space.prior[axis].any():
                raise InputError(
                    f"{name} is unconstrained: the model does not depend on it; fix it or give it "
                    "a prior_sigma"
                )
            self._peaks[axis] = min(max(sizes[axis].values()), aim)
            known = self._known[axis].items()
            self._known[axis] = {x: y for x, y in known if 1e-3 < abs(x) / length < 4}
        return lengths


def _next_length(sizes: dict[float, float], aim: float, ceiling: float) -> float:
    """The next length to try, given the change over each so far; or a tried one, to end with.

    It goes out until the change reaches ``aim``, and then back to a part of the largest change.
    That is also on the rising part of a model whose change levels off, as an oscillation's does.
    """
    lengths = np.array(sorted(sizes))
    changes = np.array([sizes[length] for length in lengths])
    levelled = len(sizes) > 2 and 10 * changes[0] < changes[-2] and changes[-1] < 1.5 * changes[-2]
    if changes.max() < aim and lengths[-1] < min(ceiling, 1e24 * lengths[0]) and not levelled:
        growth = max(1.5 * aim / max(changes[-1], 1e-6 * aim), 3) ** max(len(sizes) - 1, 1)
        return min(lengths[-1] * min(growth, 1e6), ceiling)
    if not (goal := aim / 3 if changes.max() >= aim else changes.max() / 8):
        return lengths[-1]
    high = int((changes > goal / 2).argmax())
    if high and changes.max() < aim and changes[high - 1] and len(sizes) < 20:
        # Only the rising part can be trusted.
        rising = lengths[high - 1] * goal / changes[high - 1]
        if rising < lengths[high] / 2:
            return rising
    if changes[high] < 2 * goal or len(sizes) > 20:
        return lengths[high] if changes[high] < np.inf or not high else lengths[high - 1]
    linear = lengths[high] * max(goal / changes[high], 1e-3)
    if not high:
        return lengths[0] * max((linear / lengths[0]) ** 2 ** max(len(sizes) - 3, 0), 1e-6)
    low = lengths[high - 1]
    if lengths[high] < 3 * low:
        return low
    return linear if len(sizes) < 5 and linear > 1.5 * low else np.sqrt(low * lengths[high])

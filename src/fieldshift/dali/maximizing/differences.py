"""The calls of a refit: the model's value and slopes at one point after another."""

from dataclasses import replace

import numpy as np

from fieldshift.dali.expansion import principal_axes
from fieldshift.dali.maximizing.surrogate import Surrogate
from fieldshift.dali.posterior import NoAnswer, ParameterPosterior, noise_variance

__all__ = ["LocalModel"]


class LocalModel:
    """A ``surrogate`` that calls of the model keep true at its anchor.

    The finite differences follow the posterior's principal axes, so that no degeneracy amplifies
    their errors. In a corner of the bounds they follow the parameters' own.
    """

    def __init__(self, posterior: ParameterPosterior, surrogate: Surrogate) -> None:
        self.posterior, self.surrogate = posterior, surrogate
        self._axes = self._steps = principal_axes(posterior.root)
        self._cubic = surrogate.expansion.along_principal_axes(3)
        self.central = False
        """Whether the slopes at the anchor come from two steps on each line, or only one."""
        self._gains, self._bends = 0 * self._cubic, 0 * surrogate.slopes

    def miss(self, offsets: np.ndarray) -> np.ndarray:
        """The model less the surrogate, at points (k, parameters); NaN where the model fails."""
        posterior = self.posterior
        misses = posterior.mismatch - posterior.residuals(offsets) - self.surrogate.predict(offsets)
        return np.where(np.abs(misses) < 1e50, misses, np.nan)

    def residual(self, offset: np.ndarray) -> np.ndarray:
        """The surrogate's, which costs no call."""
        return self.posterior.mismatch - self.surrogate.predict(offset[None])[0]

    def chi2(self, offset: np.ndarray) -> float:
        return float(self.posterior.chi2(self.residual(offset)))

    def noise(self, offset: np.ndarray) -> float:
        """The standard deviation of χ² from the model's noise."""
        score = self.posterior.score(self.residual(offset))
        return 2 * np.sqrt(noise_variance(self.posterior.noise, score))

    def shows_curvature(self, offset: np.ndarray, misses: np.ndarray) -> bool:
        """Whether ``misses`` near ``offset`` are above the noise, and beyond the steps."""
        far = np.abs(self._duals @ (offset - self.surrogate.anchor)).max() > 1
        return bool(far and np.linalg.norm(misses, axis=-1).max() > 4 * self.posterior.noise_size)

    def move(self, offset: np.ndarray, miss: np.ndarray | None = None) -> None:
        """Anchor the surrogate at ``offset``, by forward differences. Its ``miss`` saves a call."""
        miss = self.miss(offset[None])[0] if miss is None else miss
        noise = self.posterior.noise_size + self.surrogate.expansion.rounding
        lengths = 1.5 * (noise / (self._cubic + 1e-30)) ** (1 / 3)
        lengths = lengths.clip(max=min(max(3 * noise ** (1 / 3), 300 * noise), 3))
        for steps in (lengths[:, None] * self._axes, np.diag(self.posterior.steps)):
            steps = np.where(self._inside(offset + 2 * steps)[:, None], steps, -steps)
            if self._inside(offset + 2 * steps).all():
                break
        x, changes = self._probe(offset, steps, np.ones(len(steps)), miss)
        self._steps, self.central = x[:, None] * steps, False
        self._gains, self._bends = np.full(len(x), np.sqrt(2)), 0 * changes
        learn = self.shows_curvature(offset, np.vstack([miss, changes]))
        moved = self.surrogate.moved(offset, miss, self._duals.T @ changes, learn=learn)
        # With its new curvature, the surrogate must still pass through the points.
        points = offset + self._steps
        left = self.surrogate.remainder(points) + miss + changes - moved.remainder(points)
        self.surrogate = replace(moved, slopes=moved.slopes + self._duals.T @ left)

    def make_central(self, *, thorough: bool) -> None:
        """A second step on each line, and if ``thorough`` two more where the steps are long.

        What the last one changes in a slope bounds what jumps and bends have done to it.
        """
        posterior, anchor, steps = self.posterior, self.surrogate.anchor, self._steps
        lengths = np.linalg.norm(steps @ self.surrogate.expansion.first, axis=1)
        long = (
            lengths**2 * self._cubic * np.linalg.norm(posterior.score(self.residual(anchor))) > 1e-4
        )
        lines: list[int] = []
        wanted: list[float] = []
        for line, (step, more) in enumerate(zip(steps, long, strict=True)):
            choices = np.array([-1, 2, -2, 0.5, 1.5])
            choices = choices[self._inside(anchor + choices[:, None] * step)][
                : 1 + 2 * (thorough and more)
            ]
            lines, wanted = lines + [line] * len(choices), [*wanted, *choices]
        x, misses = self._probe(anchor, steps[lines], np.array(wanted), 0 * posterior.mismatch)
        slopes, curves = np.empty((2, *self._bends.shape))
        for line in range(len(steps)):
            nodes, values = np.append(1, x[own := np.equal(lines, line)]), misses[own]
            weights, fewer = (
                np.linalg.inv(np.vander(each, len(each) + 1, increasing=True)[:, 1:])
                for each in (nodes, nodes[:-1])
            )
            slopes[line], curves[line] = weights[:2, 1:] @ values
            self._bends[line] = slopes[line] - fewer[0, 1:] @ values[:-1]
            self._gains[line] = np.hypot(np.linalg.norm(weights[0]), weights[0].sum())
        sizes = np.linalg.norm(curves, axis=1)
        if (
            surprise := sizes
            / (posterior.noise_size + self.surrogate.expansion.rounding + lengths**2)
        ).max() > 30:
            # Noise that the fiducial point did not show: allow for it, with longer steps.
            self.posterior = replace(
                posterior, noise=posterior.noise + 2 * curves[surprise.argmax()]
            )
            fresh = Surrogate.of(self.surrogate.expansion)
            self.surrogate = replace(fresh, anchor=anchor, value=self.surrogate.value)
            self.move(anchor, 0 * misses[0])
            self.make_central(thorough=thorough)
            return
        surrogate = replace(self.surrogate, slopes=self.surrogate.slopes + self._duals.T @ slopes)
        seen = sizes > 4 * posterior.noise_size
        self.surrogate, self.central = surrogate.bent(self._duals, seen[:, None] * curves), True

    def gradient_errors(self, residual: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, ...]:
        """Independent errors of ∂ ln L/∂δ, one a row: from noise, and from bends."""
        noise, duals, score = self.posterior.noise, self._duals, self.posterior.score(residual)
        # Each slope has noise, and so have the values here and at the fiducial point.
        noisy = [
            (np.sqrt(noise_variance(noise, score)) * self._gains)[:, None] * duals,
            noise @ first.T * np.sqrt(2 / len(noise)),
            np.linalg.qr(first.T, mode="r") * np.sqrt(2 * np.mean(noise**2)),
        ]
        return np.vstack(noisy), (self._bends @ score)[:, None] * duals

    def undefined(self) -> NoAnswer:
        failure = self.posterior.failure()
        return NoAnswer(f"{failure}, next to the maximum; set bounds that exclude it")

    @property
    def _duals(self) -> np.ndarray:
        """The rows that give a move in units of the steps."""
        return np.linalg.inv(self._steps / self.posterior.sigma).T / self.posterior.sigma

    def _inside(self, offsets: np.ndarray) -> np.ndarray:
        space = self.posterior.space
        return ((space.lower <= offsets) & (offsets <= space.upper)).all(axis=1)

    def _probe(
        self, offset: np.ndarray, steps: np.ndarray, x: np.ndarray, miss: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Multiples ``x`` of the steps, less where the model fails, and how ``miss`` changes."""
        misses = self.miss(offset + x[:, None] * steps)
        if (failed := np.isnan(misses).any(axis=1)).any():
            x = np.where(failed, x / 10, x)
            misses[failed] = self.miss(offset + (x[:, None] * steps)[failed])
        if np.isnan(misses - miss).any():
            raise self.undefined()
        return x, misses - miss

"""Mixtures of Student's t distributions, which follow curved posteriors and have wide tails."""

from dataclasses import dataclass

import numpy as np
import scipy

__all__ = ["Mixture", "fit_mixture"]


@dataclass(frozen=True, eq=False)
class Mixture:
    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray
    """Cholesky factors of the components' scale matrices."""
    freedoms: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, covariances: np.ndarray, freedom: float) -> "Mixture":
        """Components with equal shares."""
        ones = np.ones(len(centres))
        return cls(ones / len(ones), centres, np.linalg.cholesky(covariances), freedom * ones)

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        return Mixture(
            np.concatenate([(1 - share) * self.shares, share * other.shares]),
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.roots, other.roots]),
            np.concatenate([self.freedoms, other.freedoms]),
        )

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Points (k, p) from uniform numbers (k, p + 2)."""
        picks = np.searchsorted(np.cumsum(self.shares)[:-1], uniform[:, 0])
        freedom = self.freedoms[picks]
        points = (
            scipy.special.ndtri(uniform[:, 2:])
            * np.sqrt(freedom / scipy.special.chdtri(freedom, uniform[:, 1]))[:, None]
        )
        for k, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            points[picks == k] = centre + points[picks == k] @ root.T
        return points

    def log_parts(self, points: np.ndarray) -> np.ndarray:
        """The logarithm of each component's share of the density, (components, k)."""
        size, freedom = points.shape[1], self.freedoms
        radii = np.empty((len(freedom), len(points)))
        for k, inverse in enumerate(np.linalg.inv(self.roots)):
            whitened = (points - self.centres[k]) @ inverse.T
            radii[k] = np.einsum("kp,kp->k", whitened, whitened)
        heights = (
            np.log(self.shares)
            + scipy.special.gammaln((freedom + size) / 2)
            - scipy.special.gammaln(freedom / 2)
        )
        heights -= size / 2 * np.log(freedom) + np.log(np.einsum("kii->ki", self.roots)).sum(axis=1)
        return heights[:, None] - (freedom[:, None] + size) / 2 * np.log1p(radii / freedom[:, None])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant that depends on the dimension alone."""
        return scipy.special.logsumexp(self.log_parts(points), axis=0)


def fit_mixture(
    points: np.ndarray,
    weights: np.ndarray,
    *,
    components: int,
    freedom: float,
    generator: np.random.Generator,
) -> Mixture:
    """Expectation–maximization on weighted points.

    Each scale matrix is its component's covariance, which leaves the mixture a little too wide.
    """
    size, effective = points.shape[1], 1 / (weights @ weights)
    centred = points - weights @ points
    overall = centred.T * weights @ centred
    # Seeds drawn with flattened weights also reach the posterior's thin ends.
    chances = np.sqrt(weights) / np.sqrt(weights).sum()
    seeds = points[generator.choice(len(points), components, replace=False, p=chances)]
    mixture = Mixture.of(seeds, np.tile(overall / components, (components, 1, 1)), freedom)
    for _ in range(1 if components == 1 else 15):
        parts = mixture.log_parts(points)
        claims = np.exp(parts - parts.max(axis=0))
        claims *= weights / claims.sum(axis=0)
        claims = claims[claims.sum(axis=1) > min(size / effective, 0.5 / components)]
        shares = claims.sum(axis=1)
        centres = claims @ points / shares[:, None]
        covariances = np.empty((len(shares), size, size))
        for k, centre in enumerate(centres):
            centred = points - centre
            # One imaginary point keeps a component with few real ones from collapsing.
            scatter = centred.T * claims[k] @ centred + 0.3 * overall / effective
            covariances[k] = scatter / shares[k]
        roots = np.linalg.cholesky(covariances)
        mixture = Mixture(shares / shares.sum(), centres, roots, np.full(len(shares), freedom))
    return mixture

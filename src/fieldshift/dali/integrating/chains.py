"""Markov chains of a posterior, by emcee."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldshift.dali.integrating.nodes import Nodes, failure_note
from fieldshift.dali.posterior import NoAnswer, ParameterPosterior

__all__ = ["Chain", "converged_chain", "run_chain"]


@dataclass(frozen=True, eq=False)
class Chain:
    offsets: np.ndarray
    """(steps, walkers, parameters), after the burn-in."""
    autocorrelation: np.ndarray
    """Each parameter's integrated autocorrelation time τ, in steps."""

    @property
    def samples(self) -> np.ndarray:
        return self.offsets.reshape(-1, self.offsets.shape[2])

    @property
    def effective(self) -> np.ndarray:
        """Independent samples of each parameter, Eq. 65."""
        return len(self.samples) / self.autocorrelation


def run_chain(
    posterior: ParameterPosterior, starts: np.ndarray, *, steps: int, burn_in: int, seed: int
) -> Chain:
    """The stretch move, with one walker from each of ``starts``."""
    sampler = _sampler(posterior, starts, seed, [], moves=None)
    sampler.run_mcmc(starts / posterior.sigma, steps)
    return _chain(posterior, sampler, burn_in)


def converged_chain(
    posterior: ParameterPosterior, starts: np.ndarray, *, seed: int, tolerance: float
) -> Nodes:
    """Double a chain until its second half is 25 τ long and its mean is within ``tolerance``."""
    from emcee.moves import DEMove

    # Short jumps follow curved valleys, and whole differences between walkers cross between maxima.
    usual = 2.38 / np.sqrt(2 * starts.shape[1])
    jumps = ((usual / 10, 0.3), (usual / 4, 0.5), (usual, 0.15), (1.0, 0.05))
    moves = [(DEMove(gamma0=length), share) for length, share in jumps]
    failed: list[np.ndarray] = []
    sampler = _sampler(posterior, starts, seed, failed, moves=moves)
    state, kept, thin = starts / posterior.sigma, 1000, 2
    while kept * thin * len(starts) <= posterior.budget.left and thin <= 128:
        sampler.reset()
        state = sampler.run_mcmc(state, kept, thin_by=thin)
        chain = _chain(posterior, sampler, 0)
        # A walker that lingers in a tail shows among groups of walkers, but not of steps.
        groups = np.arange(len(chain.samples)) % len(starts) % 16
        nodes = Nodes.of_groups(chain.samples, np.ones(len(groups)), groups, "mcmc")
        if thin > 2 and kept > 25 * chain.autocorrelation.max() and nodes.precision < tolerance:
            lost = np.vstack([starts[:0], *failed])
            return replace(nodes, note=failure_note(posterior, nodes, lost))
        thin *= 2
    raise NoAnswer(
        f"neither importance sampling nor a chain converged in {posterior.budget.spent:,} model "
        "calls; narrow the posterior with bounds or priors, or raise check_calls"
    )


def _sampler(
    posterior: ParameterPosterior,
    starts: np.ndarray,
    seed: int,
    failed: list[np.ndarray],
    *,
    moves: Any,
) -> Any:
    from emcee import EnsembleSampler

    sigma = posterior.sigma

    def log_density(points: np.ndarray) -> np.ndarray:
        values = posterior.log_density(points * sigma)
        if (lost := np.isnan(values)).any():
            failed.append(points[lost] * sigma)
            values[lost] = -np.inf
        return values

    sampler = EnsembleSampler(*starts.shape, log_density, vectorize=True, moves=moves)
    sampler.random_state = np.random.RandomState(seed).get_state()
    return sampler


def _chain(posterior: ParameterPosterior, sampler: Any, burn_in: int) -> Chain:
    times = sampler.get_autocorr_time(discard=burn_in, tol=0)
    return Chain(sampler.get_chain(discard=burn_in) * posterior.sigma, times)

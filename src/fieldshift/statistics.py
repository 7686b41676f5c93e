"""Standard errors of what is estimated from samples."""

from collections.abc import Callable

import numpy as np

__all__ = ["chain_error", "jackknife", "jackknife_error", "mean_and_error"]

Estimate = tuple[np.ndarray, np.ndarray]


def jackknife(
    statistic: Callable[..., np.ndarray], *samples: np.ndarray, groups: int | None = None
) -> Estimate:
    """A function of the samples' means, and its standard error.

    Args:
        statistic: Takes one mean for each of ``samples``, and returns a number or an array.
        samples: Arrays with one independent sample in each row. Rows of the same number belong
            together, and are left out together.
        groups: Deal the rows into at most this many groups, and leave out a group at a time.
            That is for a costly statistic; by default each row is a group.

    Returns:
        The value and its error, which is NaN if there is only one sample.
    """
    count = len(samples[0])
    groups = min(groups or count, count)
    sums = [sample.sum(axis=0) for sample in samples]
    value = np.asarray(statistic(*(total / count for total in sums)))
    if groups < 2:
        return value, np.full(value.shape, np.nan)

    def without(group: int) -> np.ndarray:
        parts = zip(sums, (sample[group::groups] for sample in samples), strict=True)
        return statistic(*((total - out.sum(axis=0)) / (count - len(out)) for total, out in parts))

    return value, jackknife_error(np.array([without(group) for group in range(groups)]))


def jackknife_error(left_out: np.ndarray) -> np.ndarray:
    """A result's standard error, from its value without each group in turn, one in each row."""
    return np.sqrt((len(left_out) - 1) * left_out.var(axis=0))


def mean_and_error(samples: np.ndarray) -> Estimate:
    """The mean over the rows and its standard error, which is NaN if there is only one row."""
    return jackknife(np.asarray, samples)


def chain_error(samples: np.ndarray, memory: int) -> np.ndarray:
    """The standard error of the mean of a chain's rows, from overlapping batch means.

    Args:
        samples: One in each row. There must be several times ``memory`` of them.
        memory: The length of a batch. Rows that are so far apart are all but independent.
    """
    batches = np.lib.stride_tricks.sliding_window_view(samples, memory, axis=0).mean(axis=-1)
    scatter = ((batches - samples.mean(axis=0)) ** 2).mean(axis=0)
    return np.sqrt(scatter * memory / (len(samples) - memory))

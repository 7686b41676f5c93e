"""Fits a field whose linear field is known: least squares, by Gauss–Newton steps."""

from collections.abc import Mapping

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward import Model
from fieldshift.lattice import Lattice
from fieldshift.likelihood.estimate import Coordinates, Estimate

__all__ = ["fit_known"]

MOST_STEPS = 30
# A fit ends with a step of under this many σ, or one that changes F by no more than its rounding.
SMALL_STEP, ROUNDING = 0.05, 30
# The most that a step may change α by, as a share of it.
LONGEST_STEP = 0.3
# The standard errors at which a pattern counts as real.
SIGMAS = 5
# The share of the residual's power above which such a pattern is a fault of the input.
FAULT = 0.05


def fit_known(
    model: Model,
    data: np.ndarray,
    linear: np.ndarray,
    *,
    centres: Mapping[str, float] | None = None,
    priors: Mapping[str, float] | None = None,
) -> Estimate:
    """The model's parameters and the power of the white Gaussian noise, d − F.

    The last step is taken with a finer discretization of F, and its size is the numerical error.

    Args:
        model: F.
        data: The modes of d, on ``model.data``.
        linear: The modes of δ at the fiducial amplitude, on ``model.linear``.
        centres: Where the fit starts, and the priors' centres, by name. α and b1 default to 1,
            and the others to 0.
        priors: The σ of Gaussian priors, by name. 0 fixes a parameter.

    Raises:
        InputError: If the two fields are not of one simulation, in one frame.
    """
    lattice, space = model.data, Coordinates(model, centres or {}, priors or {})
    names, values = (*space.names, "noise"), space.centres
    _require_correlated(lattice, data, model.restrict(linear))
    freedom = lattice.mode_count - space.is_free.sum()
    rounding = (ROUNDING * np.finfo(lattice.real).eps) ** 2 * float(lattice.gram(data, data))

    def solve(residual: np.ndarray, among: np.ndarray | bool = True) -> tuple:
        """The step, the covariance, and the noise of one mode that is left after the step."""
        products, pulls = lattice.gram(slopes, slopes), lattice.gram(slopes, residual)
        left = residual
        for _ in range(3):  # the noise weighs the data against the priors
            noise = max(float(lattice.gram(left, left)), rounding) / freedom
            covariance = space.covariance(products / noise, among)
            step = covariance @ (pulls / noise + space.pull(values))
            left = residual - step @ slopes
        return step, covariance, noise

    # F is linear in the biases. They come first, or else α would take up their part.
    among = np.array([name not in ("alpha", "f") for name in space.names])
    for _ in range(MOST_STEPS):
        theta = space.scaled(values)
        signal = model(linear, theta)
        slopes = space.jacobian(values) @ model.parameter_derivatives(linear, theta)
        step, covariance, noise = solve(data - signal, among)
        change = step @ slopes
        if among.all() and lattice.gram(change, change) < max(SMALL_STEP**2 * noise, rounding):
            break
        step /= max(abs(step[0]) / (LONGEST_STEP * values[0]), 1)
        values, among = space.moved(values, step), np.ones_like(among)
    else:
        _require_one_frame(model, data - signal, signal)
        return Estimate.failed(names, signal, "the fit did not converge")

    signal = _finer(model, values[0])(linear, theta)
    last, covariance, finer_noise = solve(data - signal)
    signal = (signal + last @ slopes).astype(lattice.dtype)
    _require_one_frame(model, data - signal, signal)
    covariance = np.pad(covariance, (0, 1))
    covariance[-1, -1] = 2 * (lattice.volume * finer_noise) ** 2 / freedom
    coarse = np.append(space.moved(values, step), lattice.volume * noise)
    fine = np.append(space.moved(values, last), lattice.volume * finer_noise)
    return Estimate(names, fine, np.abs(fine - coarse), covariance, signal)


def _finer(model: Model, alpha: float) -> Model:
    return type(model)(
        model.linear,
        model.data,
        model.kept,
        redshift_space=model.redshift_space,
        epsilon=model.epsilon * np.clip(alpha, 1, 1.5) ** 2,
        refinement=model.refinement + 1,
    )


def _require_correlated(lattice: Lattice, data: np.ndarray, linear: np.ndarray) -> None:
    """By the phases alone, whose scatter for unrelated fields is known whatever their spectra."""
    agreement = lattice.sum_over_modes(np.sign(data * linear.conj()).real) / lattice.mode_count
    # Swapping two axes leaves a plane of modes as it was.
    if not abs(agreement) > max(SIGMAS / lattice.mode_count**0.5, 1 / lattice.extent):
        raise InputError(
            f"the field does not follow the initial field below {lattice.cutoff:g} h/Mpc: their "
            f"phases agree to {agreement:.2g} ± {lattice.mode_count**-0.5:.2g}. They must be of "
            "one simulation, with the same origin and order of axes, and enough modes"
        )


def _require_one_frame(model: Model, residual: np.ndarray, signal: np.ndarray) -> None:
    """Look in the residual for an offset between the fields, and for a line of sight."""
    lattice = model.data
    squares = lattice.wavevectors**2
    x, y, z = (squares / np.maximum(squares.sum(axis=0), 1)).astype(lattice.real)

    def fitted(filters: np.ndarray) -> np.ndarray | None:
        patterns = filters * signal
        pulls = lattice.gram(patterns, residual)
        sizes = np.linalg.lstsq(lattice.gram(patterns, patterns), pulls)[0]
        # Noise that is not white, as in matter, scatters the sizes by more than its mean power.
        scatter = lattice.gram(sizes @ patterns, sizes @ patterns, weight=np.abs(residual) ** 2)
        explained, power = sizes @ pulls, lattice.gram(residual, residual)
        is_real = explained**2 > (SIGMAS + 1) ** 2 * scatter
        # Below this, the pattern may be that of the particles' own grid.
        matters = explained > max(FAULT * power, 1e-5 * lattice.gram(signal, signal))
        return sizes if is_real and matters else None

    if (offset := fitted(-1j * lattice.fundamental * lattice.wavevectors)) is not None:
        shown = ", ".join(f"{each:.2f}" for each in offset)
        raise InputError(
            f"the field is offset from the initial field by ({shown}) Mpc/h. Point [0, 0, 0] of a "
            "grid must be at the origin, not half a cell from it"
        )
    if fitted(np.array([x - y] if model.redshift_space else [x - y, z - 1 / 3])) is not None:
        raise InputError(
            "the field has a line of sight that the model lacks. In redshift space, give "
            "`growth_rate`, and make the line of sight the last axis, z"
        )

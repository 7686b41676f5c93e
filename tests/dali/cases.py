"""Models for the tests, and their exact derivatives by a route that takes no differences."""

from itertools import combinations_with_replacement, permutations, product

import numpy as np
from scipy.optimize import minimize

from fieldshift.dali import Forecast, Model, Parameter
from fieldshift.dali.benchmark import predict

TEMPLATES = {"alpha": [0.02, -0.003], "beta": [0.003, 0.016], "alpha+beta": [0.023, 0.013]}
BAO_FIDUCIAL = np.array([0.3, -1, 0, 101.5])
BAO_PARAMETERS = {
    "omega_m": Parameter(0.3, (0.01, 0.99)),
    "w0": Parameter(-1, (-3, 1)),
    "wa": Parameter(0, (-3, 2)),
    "h_rd": Parameter(101.5),
}
ABSCISSAE, WEIGHTS = np.polynomial.legendre.leggauss(16)


def paper_forecast(**options):
    parameters = {"u": Parameter(0.15, (-2, 2)), "v": Parameter(0.05, (-2, 2))}
    covariance = [[0.01, 0.0024], [0.0024, 0.0064]]
    return Forecast(Model(predict, vectorized=True), parameters, covariance, **options)


def distances(z, omega_m, w0=-1, wa=0):
    """Comoving and Hubble distances in units of c/H0. Parameters broadcast against (z, nodes)."""
    grid = z[:, None] * np.append((ABSCISSAE + 1) / 2, 1)
    dark = np.exp(3 * (1 + w0 + wa) * np.log1p(grid) - 3 * wa * grid / (1 + grid))
    inverse = 1 / np.sqrt(omega_m * (1 + grid) ** 3 + (1 - omega_m) * dark)
    return inverse[..., :-1] @ WEIGHTS * z / 2, inverse[..., -1]


class Desi:
    """The DESI DR2 measurements, and flat w0wa with no radiation."""

    def __init__(self, folder):
        rows = np.loadtxt(folder / "desi_gaussian_bao_ALL_GCcomb_mean.txt", dtype=str)
        self.z, self.data = rows[:, :2].astype(float).T
        self.kind = rows[:, 2].astype("U2")
        self.covariance = np.loadtxt(folder / "desi_gaussian_bao_ALL_GCcomb_cov.txt")
        self.template = self(BAO_FIDUCIAL) * (self.z < 0.8)

    def __call__(self, theta):
        comoving, hubble = distances(self.z, *(theta[..., i, None, None] for i in range(3)))
        volume = (self.z * comoving**2 * hubble) ** (1 / 3)
        chosen = np.where(self.kind == "DM", comoving, np.where(self.kind == "DH", hubble, volume))
        return 2997.92458 / theta[..., 3, None] * chosen

    def forecast(self, model=None, **options):
        model = Model(model or self, vectorized=True)
        return Forecast(model, BAO_PARAMETERS, self.covariance, **options)


def smooth_model(size, rows, seed=0):
    """Exponentials, sines and logarithms of random combinations, which bend on a scale near 1."""
    a, b, c = np.random.default_rng(seed).normal(size=(3, size, rows)) / np.sqrt(size)
    return lambda theta: np.exp(theta @ a) + np.sin(theta @ b + 0.5) * np.log(3 + theta @ c / 2)


def named(values, **options):
    return {f"p{i}": Parameter(value, **options) for i, value in enumerate(values)}


def noisy(model, level, seed):
    generator = np.random.default_rng(seed)

    def rough(theta):
        values = model(theta)
        return values * (1 + level * generator.normal(size=values.shape))

    return rough


def exact_derivative(model, theta, order, scale):
    """∂ⁿm as (data, p, …): Cauchy's integral along directions, then the polarization identity."""
    size, circle = len(theta), np.exp(2j * np.pi * np.arange(12) / 12)
    signs = np.array(list(product((1, -1), repeat=order)))
    tensor = np.empty((len(model(theta)), *[size] * order))
    for term in combinations_with_replacement(range(size), order):
        directions = signs @ np.diag(scale)[list(term)]
        values = model(theta + circle[:, None, None] * directions)
        taylor = np.einsum("c,csr->sr", circle**-order, values).real / len(circle)
        entry = signs.prod(axis=1) @ taylor / 2**order / np.prod(scale[list(term)])
        for axes in permutations(term):
            tensor[:, *axes] = entry
    return tensor


def relative_error(forecast, exact, found=None):
    """In the Frobenius norm, with the data whitened and the parameters in units of σ."""
    order = exact.ndim - 1
    found = forecast.derivatives.tensor(order) if found is None else found

    def norm(tensor):
        for axis in range(order):
            tensor = tensor * forecast.expansion.sigma.reshape(-1, *[1] * axis)
        return np.linalg.norm(forecast.whiten(np.moveaxis(tensor, 0, -1)))

    return norm(found - exact) / norm(exact)


def maximize(log_density, start, scale):
    """By SciPy's simplex, which takes no derivative."""
    found = minimize(
        lambda z: -log_density(start + z * np.array(scale)),
        0 * start,
        method="Nelder-Mead",
        options={
            "initial_simplex": np.eye(len(start) + 1, len(start)) / 2,
            "xatol": 1e-6,
            "fatol": 1e-12,
        },
    )
    assert found.success
    return start + found.x * np.array(scale)


def dense_moments(log_density, box, count):
    """The mean and the covariance on a Gauss–Legendre grid over ``box``."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    axes = [low + (high - low) * (1 + nodes) / 2 for low, high in box]
    points = np.array(list(product(*axes)))
    logs = np.array([log_density(point) for point in points])
    weights = np.prod(list(product(weights, repeat=len(box))), axis=1) * np.exp(logs - logs.max())
    return np.average(points, 0, weights), np.cov(points.T, aweights=weights, ddof=0)


class Shear:
    """Tomographic cosmic shear from pyccl, with a shear and a redshift error in each bin."""

    MULTIPOLES = np.geomspace(50, 2000, 8)
    REDSHIFTS = np.linspace(0, 3, 100)

    def __init__(self, bins):
        self.centres, self.pairs = np.linspace(0.5, 1.3, bins), np.triu_indices(bins)
        self.parameters = {
            "omega_c": Parameter(0.26, (0.05, 0.7)),
            "sigma8": Parameter(0.81, (0.4, 1.4)),
            "n_s": Parameter(0.965, prior_sigma=0.04),
            "h": Parameter(0.68, (0.4, 1), prior_sigma=0.05),
            "alignment": Parameter(0.5),
        }
        for name, width in (("m", 0.01), ("dz", 0.005)):
            self.parameters |= {f"{name}{i}": Parameter(0, prior_sigma=width) for i in range(bins)}
        self.fiducial = np.array([each.fiducial for each in self.parameters.values()])
        # Gaussian, for 5,000 square degrees and 10 galaxies per square arcminute.
        total = self.spectra(self.fiducial) + np.eye(bins)[..., None] * 0.26**2 * bins / 1.2e8
        modes = 2 * self.MULTIPOLES**2 * np.log(self.MULTIPOLES[1] / self.MULTIPOLES[0]) * 0.12
        i, j = self.pairs
        blocks = total[i][:, i] * total[j][:, j] + total[i][:, j] * total[j][:, i]
        self.covariance = np.einsum("pql,lm->plqm", blocks / modes, np.eye(len(modes)))
        self.covariance = self.covariance.reshape(len(i) * len(modes), -1)

    def spectra(self, theta):
        import pyccl

        (omega_c, sigma8, n_s, h, alignment), z = theta[:5], self.REDSHIFTS
        cosmology = pyccl.Cosmology(
            Omega_c=omega_c,
            Omega_b=0.049,
            h=h,
            sigma8=sigma8,
            n_s=n_s,
            transfer_function="eisenstein_hu",
        )
        calibration, errors = theta[5:].reshape(2, -1)
        tracers = [
            pyccl.WeakLensingTracer(
                cosmology,
                dndz=(z, z * np.exp(-(((z - centre) / 0.2) ** 2) / 2)),
                ia_bias=(z, np.full(len(z), alignment)),
                n_samples=64,
            )
            for centre in self.centres + errors
        ]
        spectra = np.zeros((len(tracers), len(tracers), len(self.MULTIPOLES)))
        for i, j in zip(*self.pairs, strict=True):
            plain = cosmology.angular_cl(tracers[i], tracers[j], self.MULTIPOLES)
            spectra[i, j] = spectra[j, i] = (1 + calibration[i]) * (1 + calibration[j]) * plain
        return spectra

    def __call__(self, theta):
        return self.spectra(theta)[self.pairs].ravel()

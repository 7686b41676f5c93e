"""Slow, plain routes to the numbers that the package computes quickly."""

from functools import cache
from itertools import permutations, product
from math import prod

import finufft
import numpy as np

from fieldshift.operators import build_operators, field, inverse_laplacian, partial


def full_grid(lattice, modes, size):
    """A one-rank field as the whole cube of Fourier coefficients."""
    cube = np.zeros((size,) * 3, complex)
    cube[tuple(-lattice.wavevectors)] = np.conj(modes)
    cube[tuple(lattice.wavevectors)] = modes
    return cube


def plain_fft(lattice, expression, **fields):
    """An expression's modes from one NumPy transform of each atom, on a generous grid."""
    size = 2 * max(expression.order, 1) * np.abs(lattice.wavevectors).max() + 1
    cube = np.fft.fftn(at_points(lattice, expression, size, **fields), norm="forward")
    return cube[tuple(lattice.wavevectors)] * (lattice.multiplicity > 0)


def _dot(a, b):
    return (a * b).sum(axis=0)


def _over(numerator, vector):
    """Divided by the vector's square, or zero where that is zero."""
    square = _dot(vector, vector)
    return numerator * (square > 0) / np.where(square > 0, square, 1)


def _g2(a, b):
    return _over(_over(_dot(a, b) ** 2, a), b) - 1


def _k3(a, b, c):
    mu2 = _g2(a, b) + _g2(b, c) + _g2(a, c) + 3
    return _over(_over(_over(_dot(a, b) * _dot(b, c) * _dot(c, a), a), b), c) - mu2 / 3 + 2 / 9


def _o_td(a, b, c):
    return -4 / 7 * _g2(b, c) * _over(_over(_dot(a, b + c) ** 2, a) - _dot(b + c, b + c) / 3, b + c)


# Unsymmetrized kernels, derived by hand from the operators' definitions. Momenta are (3, ...).
KERNELS = {
    "delta2": lambda a, b: np.ones(a.shape[1:]),
    "g2": _g2,
    "f2": lambda a, b: 1 + 2 / 7 * _g2(a, b) + _over(_dot(a, b), a),
    "s2_grad_delta": lambda a, b, c: 3 / 14 * _g2(b, c) * _over(_dot(a, b + c), b + c),
    "ss_hess_delta": lambda a, b, c: _over(_dot(a, c), a) * _over(_dot(b, c), b),
    "sgs_grad_delta": lambda a, b, c: _over(_dot(a, b), a) * _over(_dot(b, c), b),
    "s_grad_delta2": lambda a, b, c: -_over(_dot(a, b + c), a),
    "s_grad_g2": lambda a, b, c: -_over(_dot(a, b + c), a) * _g2(b, c),
    "delta3": lambda a, b, c: np.ones(a.shape[1:]),
    "k3": _k3,
    "o_td": _o_td,
    "delta_g2": lambda a, b, c: _g2(b, c),
}


def symmetric_kernel(name, *momenta):
    return np.mean([KERNELS[name](*ordered) for ordered in permutations(momenta)], axis=0)


def all_modes(lattice):
    """(3, N_modes): every whole wavevector below the cutoff, both k and −k."""
    radius = lattice.cutoff / lattice.fundamental
    cube = np.array(list(product(range(-int(radius), int(radius) + 1), repeat=3))).T
    return cube[:, (_dot(cube, cube) > 0) & (_dot(cube, cube) <= radius**2)]


def on_all_modes(lattice, modes):
    return full_grid(lattice, modes, 64)[tuple(all_modes(lattice))]


def couplings(lattice, order):
    """(order + 1, ways): the places in ``all_modes`` of p1…pm and of their sum, if it is there."""
    k = all_modes(lattice)
    place = np.full((64,) * 3, -1)
    place[tuple(k)] = np.arange(k.shape[1])
    legs = np.indices((k.shape[1],) * order).reshape(order, -1)
    out = place[tuple(k[:, legs].sum(axis=1))]
    return np.vstack([legs, out])[:, out >= 0]


def dense_jacobian(lattice, name, delta):
    """∂O(k)/∂δ(p) on ``all_modes``, as an explicit sum. O itself is J·δ / order."""
    order = KERNELS[name].__code__.co_argcount
    k, values = all_modes(lattice), on_all_modes(lattice, delta)
    *legs, out = couplings(lattice, order)
    terms = symmetric_kernel(name, *(k[:, leg] for leg in legs)) * values[legs[1:]].prod(axis=0)
    matrix = np.zeros((len(values),) * 2, complex)
    np.add.at(matrix, (out, legs[0]), order * terms)
    return matrix


def at_points(lattice, expression, size, **fields):
    """An expression at the points of a grid, through NumPy's transforms on that grid."""
    axis = np.fft.fftfreq(size, 1 / size) * lattice.fundamental
    k = np.meshgrid(axis, axis, axis, indexing="ij", sparse=True)
    k2 = sum(component**2 for component in k)

    @cache
    def spectrum(source):
        if isinstance(source, str):
            return full_grid(lattice, fields[source], size)
        return np.fft.fftn(polynomial(source), norm="forward")

    @cache
    def real_space(atom):
        x, y, z, inverse = atom.filter
        factor = (1j * k[0]) ** x * (1j * k[1]) ** y * (1j * k[2]) ** z * (k2 > 0)
        factor /= np.where(k2 > 0, -k2, 1) ** inverse
        return np.fft.ifftn(factor * spectrum(atom.source), norm="forward").real

    def polynomial(source):
        terms = (float(c) * prod(map(real_space, monomial)) for monomial, c in source.terms)
        return sum(terms, np.zeros(k2.shape))

    return polynomial(expression)


def lagrangian_sum(linear, data, delta, size, weight, *, alpha=1, f=0, exact=True):
    """F of ``size``³ particles, each added to each mode or, unless ``exact``, by finufft.

    ``weight`` is w, with any constant in place of its mean of 1.
    """
    g2 = build_operators(["g2"])["g2"]
    places = 2 * np.pi / size * np.indices((size,) * 3)
    for axis in range(3):
        first, second = (
            at_points(linear, partial(inverse_laplacian(source), axis), size, delta=delta)
            for source in (-field("delta"), 3 / 14 * g2)
        )
        rate = f * (axis == 2)
        psi = alpha * (1 + rate) * first + alpha**2 * (1 + 2 * rate) * second
        places[axis] += linear.fundamental * psi
    w = at_points(linear, weight, size, delta=delta).ravel()
    w = (1 + w - w.mean()).astype(complex) / size**3
    places, width = places.reshape(3, -1), 2 * data.extent + 1
    if exact:
        k = np.fft.fftfreq(width, 1 / width)[:, None]
        x, y, z = (np.exp(-1j * k * each) for each in places)
        cube = np.array([(w * row * y) @ z.T for row in x])
    else:
        cube = finufft.nufft3d1(*places, w, (width,) * 3, eps=1e-7, isign=-1, modeord=1, nthreads=1)
    return cube[tuple(data.wavevectors)] * (data.multiplicity > 0)

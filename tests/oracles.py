"""Slow, plain routes to the numbers that the package computes quickly."""

from itertools import product

import numpy as np


def full_grid(lattice, modes, size):
    """A one-rank field as the whole cube of Fourier coefficients."""
    cube = np.zeros((size,) * 3, complex)
    cube[tuple(-lattice.wavevectors)] = np.conj(modes)
    cube[tuple(lattice.wavevectors)] = modes
    return cube


def plain_fft(lattice, expression, **fields):
    """An expression's modes from one NumPy transform of each atom, on a generous grid."""
    size = 2 * max(expression.order, 1) * np.abs(lattice.wavevectors).max() + 1
    axis = np.fft.fftfreq(size, 1 / size) * lattice.fundamental
    k = np.meshgrid(axis, axis, axis, indexing="ij")
    k2 = sum(component**2 for component in k)
    known = {}

    def spectrum(source):
        if isinstance(source, str):
            return full_grid(lattice, fields[source], size)
        values = np.zeros(k2.shape)
        for monomial, coefficient in source.terms:
            values += float(coefficient) * np.prod([real_space(a) for a in monomial], axis=0)
        return np.fft.fftn(values, norm="forward")

    def real_space(atom):
        if atom not in known:
            x, y, z, inverse = atom.filter
            factor = (1j * k[0]) ** x * (1j * k[1]) ** y * (1j * k[2]) ** z * (k2 > 0)
            factor /= np.where(k2 > 0, -k2, 1) ** inverse
            known[atom] = np.fft.ifftn(factor * spectrum(atom.source), norm="forward").real
        return known[atom]

    return spectrum(expression)[tuple(lattice.wavevectors)] * (lattice.multiplicity > 0)

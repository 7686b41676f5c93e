"""Grids, catalogues and spectra, against explicit sums and closed forms."""

import itertools

import numpy as np
import pytest
from fit.fields import POWER, linear_field

from fieldshift.errors import InputError
from fieldshift.lattice import Lattice
from fieldshift.measurement import (
    CatalogueSum,
    binned_spectra,
    catalogues,
    grid_from_modes,
    grids,
    modes_from_catalogue,
    modes_from_grid,
    require_power,
)
from fieldshift.operators import build_operators

BOX = 300
LATTICE = Lattice(box=BOX, cutoff=0.1, precision="double")
K = LATTICE.fundamental * LATTICE.wavevectors
RANDOM = np.random.default_rng(1)
POSITIONS = RANDOM.uniform(0, BOX, (3000, 3))


def explicit(positions, weights=1):
    weights = weights * np.ones(len(positions))
    return weights @ np.exp(-1j * positions @ K) / weights.sum() * K.any(axis=0)


@pytest.mark.parametrize("size", [9, 12])
@pytest.mark.parametrize("mean", [0, 1])
def test_a_grid_is_the_sum_of_its_waves(size, mean, monkeypatch):
    monkeypatch.setattr(grids, "PIECE", 300)
    modes = linear_field(LATTICE, 0)
    points = BOX / size * np.indices((size,) * 3).reshape(3, -1).T
    grid = (np.exp(1j * points @ K) @ (LATTICE.multiplicity * modes)).real.reshape((size,) * 3)
    np.testing.assert_allclose(grid_from_modes(LATTICE, modes, size), grid, atol=1e-12)
    np.testing.assert_allclose(modes_from_grid(LATTICE, mean + grid), modes, atol=1e-12)


@pytest.mark.parametrize(("window", "order"), [("ngp", 1), ("cic", 2), ("tsc", 3), ("pcs", 4)])
def test_a_painted_grid_gives_the_modes_of_its_objects(window, order):
    from scipy.interpolate import BSpline

    size = {"ngp": 56, "cic": 24}.get(window, 16)
    kernel = BSpline.basis_element(np.arange(order + 1) - order / 2, extrapolate=False)
    grid, cells = np.zeros((size,) * 3), POSITIONS * size / BOX
    for offset in itertools.product(range(order), repeat=3):
        at = np.ceil(cells - order / 2).astype(int) + offset
        np.add.at(grid, tuple(at.T % size), kernel(cells - at).prod(axis=1))
    modes, exact = modes_from_grid(LATTICE, grid / grid.mean(), window=window), explicit(POSITIONS)
    power = LATTICE.gram(exact, exact)
    assert LATTICE.gram(modes, exact) / power == pytest.approx(1, abs=0.005 if order > 1 else 0.02)
    assert LATTICE.gram(modes - exact, modes - exact) < grids.ALIASING * power


def test_a_catalogue_is_the_sum_over_its_objects(monkeypatch):
    monkeypatch.setattr(catalogues, "PIECE", 700)
    weights, velocities = RANDOM.uniform(1, 5, 3000), RANDOM.normal(0, 400, (3000, 3))
    exact = explicit(POSITIONS + velocities * [0, 0, 1 / 80], weights)
    for given in velocities, velocities[:, 2]:
        total = CatalogueSum(LATTICE)
        total.add(POSITIONS, weights=weights, velocities=given, conformal_hubble=80)
        np.testing.assert_allclose(total.modes(), exact, atol=1e-7)
    assert total.shot_noise == pytest.approx(
        BOX**3 / 3000 * (1 + weights.var() / weights.mean() ** 2)
    )


@pytest.mark.parametrize(
    "positions",
    [
        POSITIONS - BOX / 2,
        POSITIONS + RANDOM.normal(0, 12, POSITIONS.shape),
        np.indices((10,) * 3).reshape(3, -1).T * 30,
    ],
    ids=["centred", "unwrapped", "whole numbers on a grid"],
)
def test_positions_that_fill_the_box(positions):
    np.testing.assert_allclose(
        modes_from_catalogue(LATTICE, positions), explicit(positions), atol=1e-7
    )


@pytest.mark.parametrize("unit", [1 / BOX, 0.7, 1 / 0.7, 1.1, 1000])
@pytest.mark.parametrize("origin", [0, BOX / 2])
def test_positions_in_other_units_are_refused(unit, origin):
    with pytest.raises(InputError, match="must be in Mpc/h"):
        modes_from_catalogue(LATTICE, unit * (POSITIONS - origin))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.r_[np.ones(2999), np.nan]}, "weight of object 3000 is NaN"),
        ({"weights": np.ones(5)}, "3000 objects, but weights"),
        ({"weights": np.zeros(3000)}, "positive sum"),
        ({"velocities": np.full(3000, 300.0)}, "move objects by 300 Mpc/h"),
    ],
)
def test_bad_catalogues(options, message):
    with pytest.raises(InputError, match=message):
        modes_from_catalogue(LATTICE, POSITIONS, **options)


@pytest.mark.parametrize(
    ("change", "window", "message"),
    [
        (lambda grid: grid[::2, ::2, ::2], "none", "too coarse.*needs 9³"),
        (lambda grid: grid, "cic", "painted by CIC is too coarse"),
        (lambda grid: grid[1:], "none", "must be a cube"),
        (lambda grid: grid + 5, "none", "mean is 5, which is neither"),
        (lambda grid: 1e-4 * np.exp(grid), "none", "divide it by its mean"),
        (lambda grid: 0 * grid, "none", "holds no field"),
        (lambda grid: np.where(grid == grid[3, 2, 1], np.nan, grid), "none", r"\[3, 2, 1\] is NaN"),
    ],
)
def test_bad_grids(change, window, message):
    grid = grid_from_modes(LATTICE, linear_field(LATTICE, 0), 12)
    with pytest.raises(InputError, match=message):
        modes_from_grid(LATTICE, change(grid), window=window)


def test_spectra_are_those_of_a_whole_fft():
    fields = RANDOM.normal(size=(2, 12, 12, 12))
    fields -= fields.mean(axis=(1, 2, 3), keepdims=True)
    modes, edges = [modes_from_grid(LATTICE, each) for each in fields], [0.001, 0.01, 0.05, 0.09]
    spectra = binned_spectra(LATTICE, modes, bins=edges)
    whole = np.fft.fftn(fields, axes=(1, 2, 3), norm="forward")
    k = np.linalg.norm(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(12, BOX / 12)] * 3), axis=0)
    for place, (low, high) in enumerate(itertools.pairwise(edges[1:])):
        inside = (low < k) & (k <= high)
        shell = whole[:, inside]
        assert spectra.modes[place] == inside.sum()
        assert spectra.k[place] == pytest.approx(k[inside].mean())
        power = BOX**3 * (shell.conj() @ shell.T).real / inside.sum()
        np.testing.assert_allclose(spectra.power[..., place], power)
    one = binned_spectra(LATTICE, modes[1])
    assert one.modes.sum() == LATTICE.mode_count
    assert one.power.shape == one.k.shape


def test_power_is_held_to_its_cosmic_variance():
    lattice = Lattice(box=500, cutoff=0.12)
    for number in range(200):
        require_power(lattice, linear_field(lattice, number), POWER)
    for factor in 0.85, 1.2, lattice.radial(lambda k: (k / 0.09) ** 0.5):
        with pytest.raises(InputError, match="times the spectrum's"):
            require_power(lattice, factor * linear_field(lattice, 0), POWER)


def test_named_operators_compile():
    modes = linear_field(LATTICE, 0)
    (square,) = LATTICE.compile(build_operators(["delta2"]))(delta=modes)
    grid = grid_from_modes(LATTICE, modes, 16) ** 2
    np.testing.assert_allclose(square, modes_from_grid(LATTICE, grid - grid.mean()), atol=1e-12)

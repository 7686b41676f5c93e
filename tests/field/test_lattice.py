from math import pi

import numpy as np
import pytest
from oracles import KERNELS, all_modes, dense_jacobian, full_grid, on_all_modes, plain_fft
from scipy import stats

from fieldshift.errors import InputError
from fieldshift.lattice import Lattice
from fieldshift.operators import (
    THIRD_ORDER,
    build_operators,
    delta,
    derivative,
    field,
    inverse_laplacian,
    partial,
    transpose,
)
from fieldshift.operators.expression import weighted_sum

NINE = list(build_operators(THIRD_ORDER).values())
z = field("z")


def lattice_of(radius, precision="double", box=100.0):
    return Lattice(box=box, cutoff=radius * 2 * pi / box, precision=precision)


def assert_close(actual, expected, tolerance):
    """Each row, relative to its largest entry."""
    scale = np.abs(expected).max(axis=-1, keepdims=True)
    assert (np.abs(actual - expected) <= tolerance * scale).all()


@pytest.mark.parametrize("radius", [1.5, 2.3])
@pytest.mark.parametrize("name", KERNELS)
def test_operators_and_their_jacobians_match_explicit_sums(name, radius):
    lattice = lattice_of(radius)
    (operator,) = build_operators([name]).values()
    d, probe = lattice.white_noise(1, 0), lattice.white_noise(1, 1)
    program = lattice.compile([operator, derivative(operator, z), transpose(operator, z)])
    matrix = dense_jacobian(lattice, name, d)
    expected = [
        matrix @ on_all_modes(lattice, d) / operator.order,
        matrix @ on_all_modes(lattice, probe),
        matrix.conj().T @ on_all_modes(lattice, probe),
    ]
    actual = [on_all_modes(lattice, row) for row in program(delta=d, z=probe)]
    assert_close(np.array(actual), np.array(expected), 1e-10)


@pytest.mark.parametrize("grid", [21, 23, 24, 25, 27, 34, 49, 70])
def test_a_larger_grid_changes_nothing(grid):
    lattice = lattice_of(3.9 if grid < 25 else 5.0)
    d = lattice.white_noise(2, 0)
    assert_close(lattice.compile(NINE, grid=grid)(delta=d), lattice.compile(NINE)(delta=d), 1e-12)


def test_the_mean_of_an_input_is_ignored():
    lattice = lattice_of(3.9)
    d, program = lattice.white_noise(2, 0), lattice.compile(NINE)
    assert np.array_equal(program(delta=d + (lattice.multiplicity == 0)), program(delta=d))


def test_run_time_numbers_weigh_as_constants_do():
    lattice, numbers = lattice_of(3.9), np.linspace(-1, 2, 10)
    d, program = lattice.white_noise(2, 0), lattice.compile([weighted_sum([delta, *NINE])])
    assert_close(
        program(numbers, delta=d)[0], numbers @ lattice.compile([delta, *NINE])(delta=d), 1e-12
    )
    with pytest.raises(ValueError, match="10 numbers"):
        program(numbers[1:], delta=d)


def test_a_grid_that_aliases_or_is_absurd_is_refused():
    with pytest.raises(InputError, match="too small"):
        lattice_of(8).compile(NINE, grid=32)
    with pytest.raises(InputError, match="above the limit"):
        lattice_of(1e5).compile(NINE)


def random_expression(rng, order):
    """Nested filters, products and sums of two fields, with no symmetry to hide behind."""
    if order == 1:
        value = [delta, z][rng.integers(2)]
    else:
        splits = rng.integers(1, order, size=2)
        value = sum(random_expression(rng, m) * random_expression(rng, order - m) for m in splits)
    for _ in range(rng.integers(2)):
        value = inverse_laplacian(value)
    return rng.normal() * (
        partial(value, *rng.integers(3, size=rng.integers(3)).tolist())
        if rng.integers(4)
        else value
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_expressions_match_plain_transforms(seed):
    rng = np.random.default_rng(seed)
    lattice = lattice_of(rng.uniform(1.5, 3.5), box=rng.uniform(5, 20))
    mixed = random_expression(rng, 1) + random_expression(rng, 2) + 1
    expressions = [mixed, *(random_expression(rng, order) for order in (1, 3, 4))]
    fields = {"delta": lattice.white_noise(seed, 0), "z": lattice.white_noise(seed, 1)}
    expected = [plain_fft(lattice, expression, **fields) for expression in expressions]
    assert_close(lattice.compile(expressions)(**fields), np.array(expected), 1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_derivative_and_transpose_of_any_expression(seed):
    lattice, w = lattice_of(2.5, box=10), field("w")
    expression = random_expression(np.random.default_rng(seed), 4) + delta * z
    d, other, step, weight = (lattice.white_noise(seed, n) for n in range(4))
    program = lattice.compile([expression, derivative(expression, w), transpose(expression, w)])
    around = {n: program(delta=d + n * step, z=other, w=step) for n in range(-2, 3)}
    slope = (8 * (around[1] - around[-1]) - around[2] + around[-2])[0] / 12  # exact for quartics
    assert_close(around[0][1], slope, 1e-10)
    vjp = program(delta=d, z=other, w=weight)[2]
    assert lattice.gram(vjp, step) == pytest.approx(lattice.gram(weight, slope), rel=1e-9)


def test_many_chunks_and_single_precision():
    double, single = lattice_of(13.4), lattice_of(13.4, "single")
    exact = double.compile(NINE)(delta=double.white_noise(1, 0))
    assert_close(exact[7], plain_fft(double, NINE[7], delta=double.white_noise(1, 0)), 1e-10)
    rounded = single.compile(NINE)(delta=single.white_noise(1, 0))
    assert rounded.dtype == np.complex64
    assert_close(rounded, exact, 1e-5)


def test_programs_of_one_lattice_do_not_disturb_each_other():
    lattice = lattice_of(4.2)
    d = lattice.white_noise(1, 0)
    first, second = lattice.compile(NINE), lattice.compile([transpose(NINE[0], delta)])
    before = first(delta=d)
    second(delta=d * np.nan)
    first(delta=d * np.nan)
    np.testing.assert_array_equal(first(delta=d), before)


def test_the_plan_shares_intermediates():
    plan = lattice_of(3).compile(NINE).plan
    assert [(len(stage.atoms), len(stage.products)) for stage in plan.stages] == [(6, 1), (30, 9)]
    assert "to Q0 (to 2Λ)" in str(plan)


def test_sums_count_every_mode_once():
    lattice = lattice_of(5)  # with modes exactly on the cutoff
    a, b = lattice.white_noise(1, 0), lattice.white_noise(1, 1)
    assert lattice.mode_count == 514 == all_modes(lattice).shape[1]
    expected = np.vdot(on_all_modes(lattice, a), on_all_modes(lattice, b))
    assert lattice.gram(a, b) == pytest.approx(expected.real, rel=1e-12)


def test_random_numbers_belong_to_the_mode():
    small, large = lattice_of(4.5), lattice_of(11.2)
    shared = full_grid(large, large.white_noise(7, 3), 32)[tuple(small.wavevectors)]
    np.testing.assert_array_equal(small.white_noise(7, 3), shared)
    in_space = np.fft.ifftn(full_grid(large, large.white_noise(7, 3), 32))
    assert np.abs(in_space.imag).max() < 1e-15


def test_white_noise_is_gaussian_and_independent():
    lattice = lattice_of(25)
    keys = [(1, 0, 0), (1, 1, 0), (2, 0, 0), (1, 0, 1), (0, 1, 0)]
    fields = np.array([lattice.white_noise(s, r, stream=t) for s, r, t in keys])
    parts = np.ascontiguousarray(fields[:, lattice.multiplicity == 2]).view(float) * np.sqrt(2)
    assert stats.kstest(parts.ravel(), "norm").pvalue > 1e-3
    neighbours = np.array([np.roll(parts[0], shift) for shift in (1, 2, 3, 4)])
    for values in (np.vstack([parts, neighbours]), np.vstack([parts, neighbours]) ** 2):
        correlation = np.corrcoef(values) - np.eye(len(values))
        assert np.abs(correlation).max() < 4.5 / np.sqrt(parts.shape[1])

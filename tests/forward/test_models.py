from pathlib import Path

import numpy as np
import pytest
from oracles import lagrangian_sum

from fieldshift.errors import InputError
from fieldshift.forward import MODELS, EulerianModel, LagrangianModel, eulerian
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators, delta
from fieldshift.posterior import ForwardModel, physical_coefficients

SECOND = {"laplacian_delta": 5.0, "delta2": 0.3, "g2": -0.2}
THIRD = SECOND | {"delta3": 0.1, "o_td": 0.3, "s_grad_g2": 0.1}
DEFINE = {"smooth": "laplacian(delta2)", "skewed": "laplacian(delta2) * delta * g2"}


def make(kind, biases, *, box=150, cutoff=0.2, ratio=1, precision="single", **options):
    """A model, a linear field and θ."""
    growth, b1, f = options.pop("growth", 0.66), options.pop("b1", 2), options.pop("f", 0)
    linear, data = (
        Lattice(box=box, cutoff=k, precision=precision) for k in (ratio * cutoff, cutoff)
    )
    amplitude = linear.radial(lambda k: growth * np.sqrt(PowerSpectrum.default()(k) / box**3))
    model = kind(
        linear,
        data,
        build_operators(biases, DEFINE),
        redshift_space=bool(f),
        epsilon=linear.sum_over_modes(amplitude**2),
        **options,
    )
    theta = model.scaled({"alpha": 0.95, "b1": b1, **biases} | ({"f": f} if f else {}))
    return model, amplitude * linear.white_noise(1, 0), theta


def distance(lattice, found, expected):
    error = found - expected
    return np.sqrt(lattice.gram(error, error) / lattice.gram(expected, expected))


def from_the_integral(model, linear, theta, *, exact=True):
    """The relative rms distance of F from a sum over 8n particles a side."""
    alpha, b1, *biases = theta
    f = biases.pop(0) / alpha if model.redshift_space else 0
    terms = (b * each for b, each in zip(biases, model.kept.values(), strict=True))
    size = round(8 * model.linear.cutoff / model.linear.fundamental)
    options = {"weight": sum(terms, (b1 - alpha) * delta), "alpha": alpha, "f": f, "exact": exact}
    expected = lagrangian_sum(model.linear, model.data, linear, size, **options)
    return distance(model.data, model(linear, theta), expected)


@pytest.mark.parametrize(
    ("biases", "ratio", "f"), [({}, 1, 0), (SECOND, 1, 0), (SECOND, 1.2, 0.8), (THIRD, 1.2, 0)]
)
def test_the_lagrangian_field_is_a_direct_sum_over_many_more_particles(biases, ratio, f):
    assert from_the_integral(*make(LagrangianModel, biases, ratio=ratio, f=f)) < 2e-3


@pytest.mark.long
@pytest.mark.parametrize("ratio", [1, 1.2, 1.5])
@pytest.mark.parametrize("f", [0, 1])
@pytest.mark.parametrize(
    ("cutoff", "growth"), [(0.1, 0.4), (0.1, 1), (0.2, 0.66), (0.2, 1), (0.3, 0.8)]
)
def test_the_particles_are_enough_for_any_survey(ratio, f, cutoff, growth):
    options = {"box": 57 / (ratio * cutoff), "cutoff": cutoff, "ratio": ratio, "growth": growth}
    for biases, b1 in ({}, 1), (SECOND, 1.5), (SECOND | {"delta2": 2}, 4), (THIRD, 2):
        case = make(LagrangianModel, biases, b1=b1, f=f, **options)
        assert from_the_integral(*case, exact=False) < 2e-3


def test_refinement_converges():
    assert from_the_integral(*make(LagrangianModel, SECOND, refinement=2)) < 1e-4


@pytest.mark.parametrize("ratio", [1, 1.2])
def test_small_displacements_give_the_linear_field(ratio):
    """This tests the slope of the kernel, and that the particles' own grid leaks nowhere."""
    model, linear, _ = make(LagrangianModel, {}, ratio=ratio, precision="double")
    found = model(linear, model.scaled({"alpha": 1e-5})) / 1e-5
    assert distance(model.data, found, model.restrict(linear)) < 5e-4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", [1e3, 1e12, np.inf, np.nan])
def test_a_diverged_field_leaves_the_model_whole(scale):
    model, linear, theta = make(LagrangianModel, SECOND)

    def both(field):
        value, vjp = model.value_and_vjp(field, theta)
        return np.array([value, vjp(value)])

    before = both(linear)
    assert np.isfinite(both(scale * linear)).all() <= np.isfinite(scale)
    assert np.array_equal(both(linear), before)


def test_large_eulerian_boxes_give_the_same_by_their_own_route(monkeypatch):
    results = []
    for largest in eulerian.LARGEST_GRID, 0:
        monkeypatch.setattr(eulerian, "LARGEST_GRID", largest)
        model, linear, theta = make(EulerianModel, THIRD | {"smooth": 3}, ratio=1.3)
        value, vjp = model.value_and_vjp(linear, theta)
        results.append([value, vjp(value)])
    for lattice, *pair in zip((model.data, model.linear), *results, strict=True):
        assert distance(lattice, *pair) < 1e-5


CASES = [
    (LagrangianModel, {}, 0),
    (LagrangianModel, THIRD | {"skewed": 1.0}, 0.8),
    (EulerianModel, {}, 0),
    (EulerianModel, THIRD, 0),
]


@pytest.mark.parametrize(("kind", "biases", "f"), CASES)
def test_derivatives_match_differences(kind, biases, f):
    model, linear, theta = make(kind, biases, box=100, ratio=1.2, precision="double", f=f)
    step, left = 1e-6 * model.linear.white_noise(2, 0), model.data.white_noise(3, 0)
    change = (model(linear + step, theta) - model(linear - step, theta)) / 2
    gradient = model.value_and_vjp(linear, theta)[1](left)
    assert model.linear.gram(gradient, step) == pytest.approx(model.data.gram(left, change), 1e-3)

    rows = model.parameter_derivatives(linear, theta)
    for row, h in zip(rows, 1e-4 * np.eye(len(theta)), strict=True):
        slope = (model(linear, theta + h) - model(linear, theta - h)) / 2e-4
        assert distance(model.data, row, slope) < 1e-3


@pytest.mark.parametrize("kind", MODELS.values())
def test_a_missing_operator_pulls_as_it_would_if_kept_at_zero(kind):
    names = ["laplacian_delta", "g2", "delta3", "o_td"]
    model, linear, theta = make(kind, {"delta2": 0.3}, missing=build_operators(names))
    whole, _, padded = make(kind, {"delta2": 0.3} | dict.fromkeys(names, 0))
    expected = whole.parameter_derivatives(linear, padded)[-len(names) :]
    for found, row in zip(model.missing_derivatives(linear, theta), expected, strict=True):
        assert distance(model.data, found, row) < 1e-3
    assert len(whole.missing_derivatives(linear, padded)) == 0


@pytest.mark.parametrize("order", [2, 3])
def test_the_eulerian_model_is_that_of_the_mocks(order):
    missing = build_operators(["k3"][: order - 2])
    model, linear, theta = make(
        EulerianModel, {"delta2": 0.3, "g2": -0.2}, ratio=1.2, missing=missing
    )
    coefficients = physical_coefficients(alpha=0.95, b1=2, b2=0.3, bG2=-0.2, order=order)
    mocks = ForwardModel(model.linear, build_operators(coefficients), PowerSpectrum.default())
    expected = model.restrict(mocks(linear, coefficients))
    assert distance(model.data, model(linear, theta), expected) < 1e-5


def test_the_models_agree_at_second_order_without_bias():
    fields = []
    for kind in MODELS.values():
        options = {"precision": "double", "refinement": 2, "missing": build_operators(["k3"])}
        model, linear, _ = make(kind, {}, **options)
        theta = model.scaled({"alpha": 0.1})
        fields.append(model(linear, theta) + model(-linear, theta))
    assert distance(model.data, *fields) < 0.02


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="real space"):
        make(EulerianModel, {}, f=0.8)
    with pytest.raises(InputError, match="stops at third order"):
        make(EulerianModel, {"skewed": 1})
    with pytest.raises(InputError, match="cutoff"):
        make(LagrangianModel, {}, ratio=0.8)
    model, linear, theta = make(LagrangianModel, SECOND)
    with pytest.raises(InputError, match="did you mean 'alpha'"):
        model.scaled({"alfa": 1})
    with pytest.raises(InputError, match="finite"):
        model(linear, theta * np.nan)
    value, vjp = model.value_and_vjp(linear, theta)
    model(-linear, theta)
    with pytest.raises(RuntimeError, match="used again"):
        vjp(value)
    with pytest.raises(ValueError, match="modes"):
        model(linear[1:], theta)


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=pytest.mark.long)])
def test_any_number_of_ranks_gives_the_same(mpirun, ranks):
    assert float(mpirun(ranks, Path(__file__).with_name("on_ranks.py"))) < 1e-9

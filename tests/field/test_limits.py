"""Operators and amplitudes at the edge of what can be computed: right, or refused."""

import subprocess
import sys

import numpy as np
import pytest

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.inference import PowerSpectrum, lattice_fisher, omission_shifts, quadrature_fisher
from fieldshift.lattice import Lattice
from fieldshift.operators import SECOND_ORDER, THIRD_ORDER, build_operators
from fieldshift.posterior import ForwardModel, LeadingOrder
from fieldshift.quadrature import diverges

POWER = PowerSpectrum.default()
BOX = {"box": 300, "cutoff": 0.1, "realizations": 4}
STUDY = BOX | {"kind": "operators", "kept": ["f2", "delta2"], "missing": ["g2"], "points": 2000}
CUBIC = {"kept": ["s_grad_delta2"], "missing": ["delta3"]}
TRUTH = {"f2": 1, "delta2": 0.2, "g2": -0.3}
MOCKS = BOX | {"kind": "mocks", "truth": TRUTH, "kept": ["f2", "delta2"]}


def shifts(**changes):
    return run_study(STUDY | changes).tables["shifts"]


def operator(text):
    return build_operators(["x"], {"x": text})["x"]


def power_law(slope):
    return PowerSpectrum([1e-5, 1], [1e3 * 1e-5**slope, 1e3])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("inverse_laplacian(delta) * delta", True),  # a leg
        ("inverse_laplacian(delta2)", True),  # the output
        ("inverse_laplacian(delta2) * delta", True),  # a sum of legs
        ("inverse_laplacian(delta3) * delta2", True),
        ("d[i](inverse_laplacian(s[i] * delta2))", True),  # it converges as k^0.04
        ("g2 + 1e-4 * inverse_laplacian(delta) * delta", True),
        ("inverse_laplacian(g2) * delta", False),  # G2 vanishes as k²
        ("inverse_laplacian(f2)", False),
        ("s[i] * s[i]", False),
        ("s[i] * d[i](inverse_laplacian(delta2))", False),
        ("laplacian(delta2) - 2 * delta * laplacian(delta) - 2 * d[i](delta)**2", False),  # zero
    ],
)
def test_power_counting(text, expected):
    assert diverges(operator(text), POWER, 0.1) == expected


def test_divergence_depends_on_the_spectrum():
    standard = build_operators([*SECOND_ORDER, *THIRD_ORDER, "f3"]).values()
    assert not any(diverges(each, POWER, 0.2) for each in standard)
    assert diverges(operator("f2"), power_law(-1.5), 0.1)
    assert not diverges(operator("delta2"), power_law(-1.5), 0.1)
    assert diverges(operator("delta2"), power_law(3), 0.1)


@pytest.mark.parametrize(
    "text", ["inverse_laplacian(delta2) * delta", "inverse_laplacian(g2) * delta"]
)
def test_a_diverges_exactly_if_it_grows_with_the_box(text):
    x = {"x": operator(text)}
    small, large = (
        lattice_fisher(x, POWER, Lattice(box=box, cutoff=0.1), realizations=count).total.mean()
        / box**3
        for box, count in ((600, 32), (2000, 4))
    )
    assert (large > 2 * small) == diverges(x["x"], POWER, 0.1)


def test_a_kernel_whose_terms_cancel_at_small_k_is_integrated_to_its_error():
    x = {"x": operator("inverse_laplacian(f3)")}
    coarse, fine = (
        quadrature_fisher(x, POWER, box=1e3, cutoff=0.1, points=n).frame() for n in (4000, 85_000)
    )
    assert abs(coarse.total - fine.total).item() < 4 * coarse.error.item()
    assert fine.error.item() < coarse.error.item() < 0.01 * fine.total.item()


def test_a_divergent_operator_has_only_the_lattice():
    block = {"define": {"x": "inverse_laplacian(delta) * delta"}, "kept": ["x"]}
    assert set(shifts(**block).method) == {"lattice"}
    assert "diverges at small k" in load_study(STUDY | block).notes()[-1]
    for change in {"methods": ["quadrature"]}, {"noise": 1000}:
        with pytest.raises(InputError, match="x diverges at small k"):
            load_study(STUDY | block | change).jobs()
    with pytest.raises(InputError, match="x diverges at small k"):
        quadrature_fisher({"x": operator(block["define"]["x"])}, POWER, box=300, cutoff=0.1)


def test_a_divergent_cubic_operator_is_subtracted_too():
    x = {"x": operator("inverse_laplacian(delta)**2 * delta")}
    lattice, overlaps = Lattice(box=300, cutoff=0.1), []
    model = ForwardModel(lattice, x, POWER, subtract="all")
    for number in range(200):
        linear = model.linear_field(1, number)
        overlaps.append(lattice.gram(model.terms[3].values(linear), linear).item())
    assert abs(np.mean(overlaps)) < 4 * np.std(overlaps) / 200**0.5


@pytest.mark.parametrize("gap", [1e-2, 1e-3])
@pytest.mark.parametrize(("a", "b", "c"), [("delta2", "g2", "f2"), ("delta3", "delta_g2", "o_td")])
def test_nearly_dependent_operators_are_solved(a, b, c, gap):
    plain = shifts(kept=[a, b], missing=[c])[1::2]
    close = shifts(define={"x": f"{a} + {gap} * {b}"}, kept=[a, "x"], missing=[c])[1::2]
    assert (abs(gap * close["shift"] - plain["shift"]) < 0.1 * plain.error).all()
    assert list(gap * close.sigma) == pytest.approx(list(plain.sigma), rel=1e-4)


@pytest.mark.parametrize("kind", [STUDY, MOCKS])
@pytest.mark.parametrize("extra", ["1e-8 * g2", "1e-5 * g2", "1e-3 * laplacian(delta2)"])
def test_operators_that_are_closer_still_are_named(kind, extra):
    block = kind | {"define": {"x": f"delta2 + {extra}"}, "kept": ["delta2", "f2", "x"]}
    with pytest.raises(InputError, match="kept: delta2, x are linearly dependent"):
        load_study(block).jobs()


def test_shifts_from_a_singular_matrix_are_refused():
    operators = build_operators(["delta2", "x", "f2", "g2"], {"x": "delta2 + 1e-8 * g2"})
    fisher = lattice_fisher(operators, POWER, Lattice(box=300, cutoff=0.1), realizations=2)
    with pytest.raises(InputError, match="coefficients of delta2, x apart"):
        omission_shifts(fisher, kept=["delta2", "x", "f2"], missing=["g2"])


@pytest.mark.parametrize(
    ("growth", "size"), [(1e-14, 1), (1e-3, 1), (1e14, 1), (1, 1e-17), (1, 1e17)]
)
def test_shifts_do_not_depend_on_any_amplitude(growth, size):
    plain = shifts(**CUBIC)
    scaled = shifts(
        growth=growth, define={"x": f"{size} * s_grad_delta2"}, kept="x", missing="delta3"
    )
    assert list(size * scaled["shift"]) == pytest.approx(list(plain["shift"]), rel=1e-4)
    assert list(size * growth**2 * scaled.sigma) == pytest.approx(list(plain.sigma), rel=1e-4)


@pytest.mark.parametrize("cubic", [{}, {"delta3": 1, "k3": 2}])
def test_mocks_do_not_depend_on_any_amplitude(cubic):
    def recovered(growth, b1=1, unit=1, **more):
        """``unit`` rescales δ and the coefficients so that the mocks stay the same."""
        orders = {name: each.order for name, each in build_operators(TRUTH | cubic).items()}
        truth = {n: b1 * b / unit ** (orders[n] - 1) for n, b in (TRUTH | cubic).items()}
        kept = list(cubic)[:1] or MOCKS["kept"]
        block = {"growth": growth * unit, "b1": b1, "truth": truth, "kept": kept, "realizations": 2}
        rows = run_study(MOCKS | block | more).tables["recovered"]
        return list(rows.value * unit ** (orders[kept[0]] - 1) / b1)

    expected = pytest.approx(recovered(1e-3, precision="double"), rel=3e-3)
    for growth in [2e-5, 1e-3, 0.02] if cubic else [1e-9, 1e-6, 1e-4, 3e-4]:
        assert recovered(growth) == expected
    assert recovered(0.02, unit=1e-14) == expected
    assert recovered(0.02, b1=1e-20) == expected


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (MOCKS | {"growth": 1e-14}, "order 2 are only .* raise `growth`"),
        (MOCKS | {"sweep": [1e-14]}, "order 2 are only .* raise `growth`"),
        (STUDY | {"growth": 1e-100}, "too far from 1"),
        (STUDY | {"b1": 1e200}, "too far from 1"),
    ],
)
def test_amplitudes_beyond_double_precision_are_refused(block, message):
    with pytest.raises(InputError, match=message):
        load_study(block).jobs()


def test_a_model_that_its_lattice_cannot_resolve_asks_for_double_precision():
    lattice, operators = Lattice(box=300, cutoff=0.1), build_operators(TRUTH)
    with pytest.raises(InputError, match='precision="double"'):
        ForwardModel(lattice, operators, POWER.grown(1e-14))
    with pytest.raises(InputError, match='precision="double"'):
        LeadingOrder(ForwardModel(lattice, operators, POWER.grown(1e-6)), TRUTH, 2)


def test_quadrature_and_tables_import_no_lattice():
    modules = (
        "operators.tasks",
        "operators.tables",
        "mocks.tables",
        "papers.table1",
        "papers.claims",
    )
    program = "".join(f"import fieldshift.studies.{module};" for module in modules)
    program += "import sys; assert not {'numba', 'pyfftw'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)

"""Studies of kind mocks, from the config block to the report."""

import json
from pathlib import Path

import numpy as np
import pytest

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.report.build import render_section
from fieldshift.studies.mocks.report import section
from fieldshift.studies.papers import claims_report

SECOND = {"f2": 1, "delta2": 0.2, "g2": -0.3}
EVOLVED = SECOND | {"f3": 1, "delta2_3": 0.2, "g2_3": -0.3}
SETTING = {"growth": 0.03, "box": 600, "cutoff": 0.1}
BLOCK = SETTING | {"kind": "mocks", "truth": SECOND, "kept": ["f2", "delta2"]}


def answers(outcome):
    assert sorted(outcome.tables) == sorted(outcome.study.table_names())
    return " ".join(claims_report.section(outcome.study, outcome.tables, outcome.records).answers)


def test_a_missing_operator_shifts_the_others_as_an_operators_study_predicts():
    larger = {"box": 1000, "b1": 1.5, "realizations": 48}
    tables = run_study(BLOCK | larger).tables
    y, recovered = tables["y"], tables["recovered"]
    assert list(y)[:5] == ["cutoff", "operator", "y", "error", "expected"]
    assert list(recovered)[:6] == ["cutoff", "operator", "value", "error", "truth", "expected"]
    assert ((y.y - y.expected).abs() < 4 * y.difference_error).all()

    operators = {"kind": "operators", "kept": BLOCK["kept"], "missing": ["g2"], "seed": 2}
    predicted = run_study(SETTING | larger | operators | {"methods": ["lattice"]}).tables["shifts"]
    expected, expected_error = SECOND["g2"] * predicted["shift"], SECOND["g2"] * predicted.error
    shift = recovered.value - recovered.truth
    assert (recovered.error < 0.05 * shift.abs()).all()
    assert ((shift - expected).abs() < 4 * np.hypot(recovered.error, expected_error)).all()
    assert list(np.sign(shift)) == list(np.sign(expected))
    assert list(recovered.sigma) == pytest.approx(list(predicted.sigma), rel=0.1)


def test_linear_biases_are_recovered():
    truth = SECOND | {"laplacian_delta": 8}
    block = BLOCK | {"truth": truth, "kept": ["delta", "laplacian_delta"], "b1": 1.8}
    recovered = run_study(block).tables["recovered"]
    assert list(recovered.truth) == [1.8, 8]
    assert (recovered.error < 0.05 * recovered.truth).all()
    assert ((recovered.value - recovered.truth).abs() < 4 * recovered.error).all()


def test_every_claim_holds():
    truth = SECOND | {"laplacian_delta": 5, "s_grad_delta2": -1, "delta3": 3}
    outcome = run_study(BLOCK | {"truth": truth, "claims": True, "box": 450, "realizations": 16})
    claims = outcome.tables["claims"]
    assert claims.holds.all(), claims[~claims.holds]
    exponents = claims[claims.quantity.str.startswith("exponent")].measured
    assert list(exponents) == pytest.approx([2, 3, 4, 0, 1, 2], abs=0.03)
    second, third = claims[claims.equation == "4.7"].itertuples()
    assert max(second.error, third.error) < 0.05 * abs(second.measured)
    assert abs(third.measured) < 4 * third.error
    assert f"{len(claims)} of {len(claims)} measurements" in answers(outcome)


def test_the_shift_in_sigma8_is_what_dali_predicts_at_a_small_amplitude():
    block = BLOCK | {"box": 450, "alpha_pairs": 6, "curvatures": 2, "sweep": [0.03, 1]}
    outcome = run_study(block | {"realizations": 32})
    alpha = outcome.tables["alpha"].set_index("parameter")
    assert (alpha.difference.abs() < 4 * np.hypot(alpha.error, alpha.predicted_error)).all()
    assert alpha["shift"]["alpha"] < -4 * alpha.error["alpha"]
    # With as many parameters as coefficients, α is the fitted f2 over b1.
    recovered = outcome.tables["recovered"].set_index("operator")
    assert alpha.predicted["alpha"] == pytest.approx(recovered.expected["f2"] - 1, abs=1e-4)
    assert alpha.predicted_sigma["alpha"] == pytest.approx(recovered.sigma["f2"], rel=1e-3)
    assert list(outcome.tables["sweep"].value[:2]) == pytest.approx(list(recovered.value))

    written, _ = render_section(section(outcome.study, outcome.tables, outcome.records))
    assert written["answers"][0].startswith("Leaving out G₂ shifts σ8 by (-")
    assert [plot["files"]["PDF"] for plot in written["plots"]] == [
        "figures/sweep.pdf",
        "figures/recovered.pdf",
    ]


def test_fits_without_an_estimate_leave_empty_cells_and_a_reason():
    outcome = run_study(BLOCK | {"growth": 1, "fits": 2, "realizations": 1})
    assert outcome.tables["fits"].value.isna().all()
    assert list(outcome.tables["fit_summary"].failed) == [2, 2]
    assert "2 of 2 mocks gave no estimate" in answers(outcome)
    assert "lower `cutoff` or `growth`" in answers(outcome)


def test_third_order_beyond_the_inverse_is_an_error_but_a_gap_in_a_sweep():
    block = BLOCK | {"truth": SECOND | {"delta3": 1}, "kept": "delta3", "box": 400}
    with pytest.raises(InputError, match=r"ε = .*lower `cutoff` or `growth`"):
        run_study(block | {"growth": 2, "realizations": 1})
    outcome = run_study(block | {"sweep": [0.03, 2], "realizations": 2})
    assert list(outcome.tables["sweep"].value.isna()) == [False, True]
    assert "has no value at ε" in answers(outcome)


def test_what_is_there_with_nothing_missing_is_not_put_down_to_the_missing_operator():
    survey = BLOCK | {"growth": 1, "claims": False, "truth": SECOND | {"g2": -0.03}}
    outcome = run_study(survey)
    rows, nothing = outcome.tables["recovered"], {"truth": SECOND | {"g2": 0}}
    control = run_study(survey | nothing).tables["recovered"]
    assert list(rows.control) == pytest.approx(list(control.value), rel=1e-5)
    assert list(rows["shift"]) == pytest.approx(list(rows.value - control.value), rel=1e-3)
    # The control is far from the truth, but a small operator shifts it only a little.
    assert abs(rows.control - rows.truth)[0] > 2 * abs(rows["shift"][0]) > 10 * rows.shift_error[0]
    assert list(rows.shift_over_sigma) == pytest.approx(list(rows["shift"] / rows.sigma))
    assert "with nothing left out" in answers(outcome)
    assert "misses the leading-order prediction" in answers(outcome)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kept": ["f2", "delta3"]}, "kept: .*one order"),
        ({"kept": ["f22"]}, "kept: .*f2"),
        ({"truth": {"delta": 2}}, "as `b1`"),
        ({"truth": {"four": 1}, "define": {"four": "delta**4"}}, "stop at third order"),
        ({"kept": ["delta2", "twice"], "define": {"twice": "2 * delta2"}}, "linearly dependent"),
        ({"subtract": ["k3"]}, "subtract: .*'k3'"),
        ({"claims": True}, "`claims` needs"),
        ({"kept": ["delta"], "sweep": [1]}, "`sweep` needs"),
        ({"alpha_pairs": 2, "kept": list(SECOND)}, "leaves none"),
        ({"alpha_pairs": 2, "kept": ["delta2"]}, "needs `f2`"),
        ({"alpha_pairs": 2, "truth": EVOLVED, "kept": ["f3"]}, "subtract: none"),
        ({"truth": {"laplacian_delta": 200}}, "vanishes below the cutoff"),
    ],
)
def test_bad_blocks_are_refused_before_any_work(change, message):
    with pytest.raises(InputError, match=message):
        load_study(BLOCK | change).jobs()


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=pytest.mark.long)])
def test_results_do_not_depend_on_the_ranks(mpirun, ranks):
    worst = json.loads(mpirun(ranks, Path(__file__).parent / "on_ranks.py"))
    assert worst["double"] < 1e-8
    assert worst["single"] < 2e-3

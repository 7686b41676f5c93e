"""Fits with an unknown linear field."""

from pathlib import Path

import numpy as np
import pytest
from fit.fields import GROWTH, KEPT, POWER, linear_field, make_mock, make_model
from scipy.optimize import minimize

from fieldshift.campaign.local import run_study
from fieldshift.likelihood import scoring
from fieldshift.measurement import grid_from_modes
from fieldshift.report.build import render_section
from fieldshift.studies.fit.report import section

FAINT = 0.01


@pytest.mark.parametrize("options", [{}, {"redshift_space": True}])
def test_the_gradient_in_the_parameters_is_that_of_their_derivatives(options):
    model = make_model(**options)
    delta, left = linear_field(model.linear, 0), model.data.white_noise(1, 0)
    theta = np.linspace(0.9, 2, len(model.parameters))
    rows = model.parameter_derivatives(delta, theta)
    model.value_and_vjp(delta, theta)[1](left)
    error = model.parameter_vjp(delta, theta, left) - model.data.gram(rows, left)
    assert (np.abs(error) < 2e-3 * np.sqrt(np.diag(model.data.gram(rows, rows)))).all()


@pytest.fixture
def faint(tmp_path):
    """A study of a field so faint that it is Gaussian, with its lattice and its modes."""
    model = make_model(box=330, ratio=1)
    data = make_mock(model, 0, {"alpha": FAINT, "b1": 2}, 6000 * FAINT**2)[0]
    np.save(tmp_path / "field.npy", grid_from_modes(model.data, data))
    study = {
        "kind": "fit",
        "box": 330,
        "cutoff": 0.1,
        "cutoff_ratio": 1,
        "growth": GROWTH * FAINT,
        "field": tmp_path / "field.npy",
        "noise": 5000 * FAINT**2,
        "kept": KEPT,
        "priors": dict.fromkeys(["alpha", *KEPT], 0) | {"noise": 2000 * FAINT**2},
    }
    return study, model.data, data


def test_a_gaussian_field_has_the_fit_of_its_power_even_after_a_kill(faint, tmp_path, monkeypatch):
    study, lattice, data = faint
    linear, measured = lattice.radial(POWER), lattice.volume * np.abs(data / FAINT) ** 2

    def objective(values):
        total = values[0] ** 2 * linear.astype(float) + values[1]
        prior = ((values[1] - 5000) / 2000) ** 2
        return (lattice.sum_over_modes(measured / total + np.log(total)) + prior) / 2

    best = minimize(objective, [2, 5000], method="Nelder-Mead").x
    slopes = np.array([2 * best[0] * linear, 1 + 0 * linear]) / (best[0] ** 2 * linear + best[1])
    fisher = (slopes * lattice.multiplicity) @ slopes.T / 2 + np.diag([0, 2000**-2])
    sigma, unit = np.sqrt(np.diag(np.linalg.inv(fisher))), [1, FAINT**2]

    runs, advanced = [], scoring._advanced

    def killed_once(marginal, at, tolerance):
        runs.append(at.runs)
        if len(runs) == 2:
            raise KeyboardInterrupt
        return advanced(marginal, at, tolerance)

    monkeypatch.setattr(scoring, "_advanced", killed_once)
    with pytest.raises(KeyboardInterrupt):
        run_study(study, tmp_path / "study")
    outcome = run_study(study, tmp_path / "study")
    assert runs[:3] == [0, 1, 1]
    fit = outcome.tables["fit"].set_index("parameter").loc[["b1", "noise"]]
    assert (np.abs(fit.value / unit - best) < 0.1 * sigma).all()
    np.testing.assert_allclose(fit.sigma / unit, sigma, rtol=0.1)
    assert not list((tmp_path / "study" / "cache").iterdir())


@pytest.mark.long
def test_a_gaussian_field_gives_no_alpha(faint):
    outcome = run_study(faint[0] | {"priors": dict.fromkeys(KEPT, 0), "accuracy": 0.5})
    assert outcome.tables["fit"][["value", "error", "sigma"]].isna().all(axis=None)
    shown = section(outcome.study, outcome.tables, outcome.records)
    assert "nothing is quoted" in shown.answers[0]
    render_section(shown)


@pytest.mark.long
def test_ranks_change_nothing(mpirun):
    script = Path(__file__).with_name("unknown_on_ranks.py")
    one, two = (np.array(mpirun(ranks, script).split(), float) for ranks in (1, 2))
    np.testing.assert_allclose(two, one, rtol=2e-3, equal_nan=False)

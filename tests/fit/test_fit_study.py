"""Studies of kind ``fit``: an N-body run, every form of file, reruns, the report and bad input."""

import hashlib
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml
from fit.fields import GROWTH, KEPT, make_mock, make_model

from fieldshift.campaign import fingerprint
from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_config, run_study
from fieldshift.errors import InputError
from fieldshift.measurement import grid_from_modes
from fieldshift.report.build import render_section
from fieldshift.studies.fit.arrays import open_columns, open_grid
from fieldshift.studies.fit.report import section

TRUTH = {"alpha": 0.9, "b1": 2, "laplacian_delta": 0, "delta2": 0.3, "g2": -0.2}
STUDY = {
    "kind": "fit",
    "box": 500,
    "cutoff": 0.1,
    "growth": GROWTH,
    "kept": KEPT,
    "field": "field.npy",
    "initial_field": "linear.npy",
}
CATALOGUE = {"field": None, "catalogue": "objects.npy"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    model = make_model()
    data, linear = make_mock(model, 0, TRUTH, 300)
    np.save(tmp_path / "field.npy", 1 + grid_from_modes(model.data, data, 24))
    np.save(tmp_path / "linear.npy", grid_from_modes(model.linear, linear / GROWTH, 24))
    np.save(tmp_path / "objects.npy", np.random.default_rng(0).uniform(0, 500, (1000, 3)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("ratio", "alpha", "b1", "noise"), [(1.4, 0.999, 1.003, 4.9), (1, 0.995, None, 29)]
)
def test_an_n_body_run(shared_data, ratio, alpha, b1, noise):
    study = STUDY | {
        "power": shared_data / "camb_planck_matterpower_z0.dat",
        "growth": 0.7336,
        "cutoff_ratio": ratio,
        "field": shared_data / "nbody_matter_z0.6.npy",
        "window": "cic",
        "initial_field": shared_data / "nbody_linear_z0.npy",
    }
    values = run_study(study).tables["fit"].set_index("parameter").value
    assert values["alpha"] == pytest.approx(alpha, abs=0.003)
    assert values["noise"] == pytest.approx(noise, rel=0.1)
    if b1:
        assert values["b1"] == pytest.approx(b1, abs=0.005)


def test_particles_with_velocities_give_their_growth_rate(folder):
    """They are moved here by 2LPT in plain NumPy, and weighted by a bias of 1.5."""
    size, f, hubble = 40, 0.75, 85
    k = np.array(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(size, 500 / size)] * 3, indexing="ij"))
    k2 = np.where(k.any(axis=0), (k**2).sum(axis=0), np.inf)
    grid = np.random.default_rng(3).normal(size=(size,) * 3)
    power = load_study(STUDY).spectrum(np.sqrt(np.minimum(k2, 1)))
    delta = np.fft.fftn(grid) * np.sqrt(power * (size / 500) ** 3) * (k2 <= 0.12**2)

    def real(modes):
        return np.fft.ifftn(modes, axes=(-3, -2, -1)).real

    g2 = (real(k[:, None] * k / k2 * delta) ** 2).sum(axis=(0, 1)) - real(delta) ** 2
    first, second = real(1j * k / k2 * delta), real(-1j * k / k2 * np.fft.fftn(3 / 14 * g2))
    np.save("linear.npy", real(delta) / GROWTH)
    with h5py.File("particles.hdf5", "w") as file:
        moved = np.indices((size,) * 3) * 500 / size + first + second
        file["all/x"] = moved.reshape(3, -1).T % 500
        file["all/v"] = hubble * f * (first + 2 * second).reshape(3, -1).T
        file["all/w"] = 7 * (1 + 0.5 * real(delta)).ravel()
    keys = {"catalogue": "x", "velocities": "v", "weights": "w"}
    files = {key: {"file": "particles.hdf5", "dataset": f"all/{n}"} for key, n in keys.items()}
    study = STUDY | files | {"field": None, "conformal_hubble": hubble, "growth_rate": 0.5}
    values = run_study(study).tables["fit"].set_index("parameter").value
    np.testing.assert_allclose(
        values[["alpha", "b1", "f", "delta2", "g2"]], [1, 1.5, f, 0, 0], atol=2e-3
    )


def test_the_tables_the_report_and_the_lines_to_paste(folder):
    outcome = run_study(STUDY | {"cutoff": [0.08, 0.1]}, "results/mine")
    fit = pd.read_csv("results/mine/fit.csv")
    assert list(fit.columns[:5]) == ["cutoff", "parameter", "value", "error", "sigma"]
    last = fit[fit.cutoff == 0.1].set_index("parameter")
    assert (abs(last.value - pd.Series(TRUTH | {"noise": 300})) < 3 * last.sigma).all()
    spectra = outcome.tables["spectra"].query("cutoff == 0.1")
    noise = np.average(spectra.residual, weights=spectra.modes)
    assert noise == pytest.approx(last.value["noise"], rel=0.01)
    np.testing.assert_allclose(
        spectra.field + spectra.model - 2 * spectra.cross, spectra.residual, rtol=1e-3
    )

    shown = section(outcome.study, outcome.tables, outcome.records)
    assert {"figures/spectra.png", "figures/slices.png"} <= set(map(str, render_section(shown)[1]))
    keys = yaml.safe_load(shown.answers[-1].partition("\n")[2])
    assert keys == list(yaml.safe_load_all(Path("results/mine/survey.yaml").read_text()))[-1]
    survey = load_study({"kind": "survey", "volume": 8e9, "cutoff": 0.1, "kept": KEPT} | keys)
    for name in "b1", "noise", *KEPT:
        assert survey.truth[name] == pytest.approx(last.value[name], rel=1e-3)


def test_a_fit_is_repeated_only_if_a_file_changes(folder):
    first = run_study(STUDY, "results/mine")
    Path("field.npy").touch()
    assert not run_study(STUDY, "results/mine").computed
    assert len(run_study(STUDY | {"priors": {"g2": 0}}, "results/mine").computed) == 1
    np.save("field.npy", 2 * (np.load("field.npy") - 1))
    noises = [
        each.tables["fit"].value.iloc[-1] for each in (first, run_study(STUDY, "results/mine"))
    ]
    assert noises[1] > 3 * noises[0]


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(fingerprint, "LARGE", 4)
    monkeypatch.setattr(fingerprint, "SETTLED", -1)
    calls, real, path = [], hashlib.file_digest, tmp_path / "large"
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: calls.append(1) or real(*given))
    for content in b"first", b"another":
        path.write_bytes(content)
        for _ in range(2):
            assert fingerprint.fingerprint(path) == fingerprint.fingerprint(content)
    assert len(calls) == 2


def test_every_form_of_file_gives_the_same_array(folder):
    grid, table = np.load("field.npy").astype(float), np.load("objects.npy")
    np.save("fortran.npy", np.asfortranarray(grid).astype(">f8"))
    np.savetxt("rows.txt", grid.reshape(-1, 24), header="a title")
    np.savetxt("column.txt", grid.ravel())
    with h5py.File("snapshot.0", "w") as file:
        file["fields/delta"] = grid
    for name in "fortran.npy", "rows.txt", "column.txt", "snapshot.0":
        np.testing.assert_array_equal(open_grid(Path(name))[:24], grid)

    frame = pd.DataFrame({"mass": 1.0, "z": table[:, 2], "x": table[:, 0], "y": table[:, 1]})
    frame.to_csv("named.csv")
    np.save("records.npy", frame.to_records(index=False))
    np.save("wide.npy", frame.to_numpy())
    np.savetxt("plain.txt", table)
    with h5py.File("records.h5", "w") as file:
        file["halos"] = frame.to_records(index=False)
    for name in "named.csv", "records.npy", "plain.txt", "records.h5", "wide.npy":
        array = open_columns(Path(name), columns=[2, 3, 1] * (name == "wide.npy"), positions=True)
        assert array.shape == table.shape
        np.testing.assert_array_equal(array[10:20], table[10:20])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"field": None}, "either `field`"),
        ({"initial_field": None}, "needs `noise`"),
        ({"initial_field": None, "noise": 1e6}, "less power than the noise"),
        ({"field": "absent.npy"}, "absent.npy: no such file"),
        ({"field": "objects.npy"}, "objects.npy: a grid must be a cube"),
        ({"field": "broken.npy"}, "broken.npy: cannot be read"),
        ({"field": "two.h5"}, "give `dataset`, from delta, link"),
        ({"field": {"file": "two.h5", "dataset": "delt"}}, "did you mean 'delta'"),
        ({"field": {"file": "two.h5", "dataset": "link"}}, "kept in other files"),
        ({"field": "four.txt"}, "3 rows of 4 values"),
        ({"window": "cic"}, "field.npy: a grid of 24³ painted by CIC is too coarse"),
        ({"cutoff": 0.13}, "linear.npy: a grid of 24³ is too coarse"),
        ({"initial_field": "field.npy"}, "field.npy: its power below 0.12 h/Mpc is"),
        ({"priors": {"delta3": 1}}, "priors: unknown parameter"),
        ({"kept": ["delta2", "delta2"]}, "listed twice"),
        ({"kept": ["k2_noise"]}, "noise is white"),
        ({"growth_rate": True}, "needs `cosmology`"),
        ({"weights": "objects.npy"}, "for a `catalogue`"),
        (CATALOGUE | {"velocities": "objects.npy"}, "`conformal_hubble` go together"),
        (CATALOGUE | {"weights": "objects.npy"}, "but weights of the shape"),
        (CATALOGUE | {"catalogue": "four.txt"}, "give three `columns`"),
        (CATALOGUE | {"catalogue": {"file": "objects.npy", "columns": [0, 1, 5]}}, "no column 5"),
        (CATALOGUE, "does not follow the initial field"),
    ],
)
def test_bad_input_names_its_cause(folder, change, message):
    Path("broken.npy").write_bytes(Path("field.npy").read_bytes()[:500])
    Path("four.txt").write_text("1 2 3 4\n" * 3)
    with h5py.File("two.h5", "w") as file:
        file["delta"] = np.zeros(3)
        file.create_dataset("link", (24,) * 3, "f4", external=[("field.npy", 128, 4 * 24**3)])
    with pytest.raises(InputError, match=message):
        run_study(STUDY | change)


@pytest.mark.long
def test_the_example_recovers_its_mock(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "fit" / "make_mock.py"
    subprocess.run([sys.executable, script, tmp_path], check=True)
    for outcome in run_config(tmp_path / "config.yaml").values():
        last = outcome.tables["fit"].groupby("parameter").last()
        for name, truth in {"alpha": 0.9, "b1": 2, "delta2": 0.3, "noise": 2500}.items():
            assert abs(last.value[name] - truth) < 3 * last.sigma[name]

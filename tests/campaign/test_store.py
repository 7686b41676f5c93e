"""What is computed again, and what is not."""

import errno
import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from fieldshift.campaign import store
from fieldshift.campaign.job import Job
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.files import write_whole


@pytest.fixture
def run(project):
    return lambda **block: run_study(
        {"kind": "toy", "seconds": 100, **block}, project.results / "a"
    )


def draws_computed(outcome):
    ensembles = [path for path in outcome.computed if path.name.startswith("scale")]
    return [draw for path in ensembles for draw in range(*store.read_facts(path)["draws"])]


def test_more_draws_compute_the_new_ones_and_fewer_compute_none(run):
    assert draws_computed(run(realizations=8)) == list(range(8))
    for count, new in [(8, []), (21, list(range(8, 21))), (5, []), (11, [])]:
        outcome = run(realizations=count)
        assert draws_computed(outcome) == new
        for name, table in run_study({"kind": "toy", "realizations": count}).tables.items():
            pd.testing.assert_frame_equal(outcome.tables[name], table, check_exact=True)


def test_resources_recompute_nothing_and_another_setting_only_its_own(run):
    run(scale=[1])
    assert run(scale=[1], ranks=4, seconds=50, memory_mb=1).computed == []
    new = {path.name.partition(".")[0] for path in run(scale=[2, 1]).computed}
    assert new == {"scale-2_0", "summary"}


def test_a_file_counts_by_its_numbers(run, tmp_path):
    weights = tmp_path / "weights.txt"
    weights.write_text("1\n2\n")
    before = run(weights=weights)
    weights.write_text("# the same\n1.0\n2.0\n")
    assert run(weights=weights).computed == []
    weights.write_text("2\n4\n")
    after = run(weights=weights)
    assert after.records["summary"]["largest"] == 2 * before.records["summary"]["largest"]


def test_changed_code_recomputes_and_a_comment_does_not(run, tmp_path, monkeypatch):
    import toy_task

    task = Path(shutil.copy(toy_task.__file__, tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "toy_task")
    everything = len(run().computed)
    task.write_text("# A comment\n" + task.read_text().replace("Each draw's", "The"))
    assert run().computed == []
    task.write_text(task.read_text().replace("means.max()", "means.min()"))
    assert [path.name.partition(".")[0] for path in run().computed] == ["summary"]
    task.write_text(task.read_text().replace("0.02", "0.03"))
    assert len(run().computed) == everything


def test_a_batch_that_is_open_elsewhere_is_not_damaged(run):
    first = run()
    with h5py.File(first.computed[0]), h5py.File(first.computed[1], "r+"):
        assert run().computed == []


@pytest.mark.parametrize("reads_before", [0, 12])
def test_a_batch_that_is_unreadable_for_a_moment_is_not_damaged(run, monkeypatch, reads_before):
    run()
    real, reads = Path.open, itertools.count()

    def flaky(path, *arguments, **options):
        if path.suffix == ".h5" and next(reads) == reads_before:
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", flaky)
    with pytest.raises(InputError, match=r"Cannot read .*Stale file handle"):
        run()
    assert run().computed == []


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_computed_again(run, kept):
    first = run()
    path = first.computed[1]
    os.truncate(path, int(kept * path.stat().st_size))
    second = run()
    assert second.computed == [path]
    pd.testing.assert_frame_equal(second.tables["draws"], first.tables["draws"])


def test_a_changed_number_is_named_and_then_computed_again(run):
    path = run().computed[1]
    with h5py.File(path, "r+") as file:
        file["record/mean"][0] += 1e-9
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        run()
    assert run().computed == [path]


def test_a_file_holds_its_record_inputs_and_versions(tmp_path):
    record = {
        "z/σ %": np.arange(6.0).reshape(2, 3).T,
        "names": np.array([["δ³", ""]]),
        "one": np.array("word"),
        "flag": np.array(True),
        "none": np.zeros((0, 2), np.complex64),
        "no names": np.array([], dtype=str),
    }
    job = Job("a", "m:f", {"box": 2000, "power": {"k": np.arange(3.0)}}, ())
    store.write_batch(tmp_path / "a.h5", job, record, {})
    loaded = store.read_record(tmp_path / "a.h5")
    assert list(loaded) == list(record)
    for name, values in record.items():
        np.testing.assert_array_equal(loaded[name], values, strict=True)
    with h5py.File(tmp_path / "a.h5") as file:
        inputs = json.loads(file["inputs/json"][()])
        assert inputs["box"] == 2000
        assert file["inputs"][inputs["power"]["k"]["dataset"]][:].tolist() == [0, 1, 2]
        assert file.attrs["format_version"] == 1
        assert json.loads(file.attrs["versions"])["numpy"] == np.__version__


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_whole(tmp_path / "a.csv", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"a\.csv: No space left"):
        write_whole(tmp_path / "a.csv", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

"""A run removes or replaces only what it wrote, and leaves nothing outdated to look current."""

import errno
import fcntl
import os

import pytest

from fieldshift.campaign.local import run_config
from fieldshift.errors import InputError

USERS_MANIFEST = '{"release": "DR2", "files": ["catalogue.fits"]}'


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("name", ["report.html", "a/shifts.csv", "a/manifest.json", "a"])
def test_a_collision_is_refused_before_any_job(project, small, name):
    put(project.write(a=small).results, {name: USERS_MANIFEST})
    before = project.files()
    output = project.run(fails=True)
    assert output.startswith(
        f"Error: {'study a: ' * (name != 'report.html')}{project.results / name} is not"
    )
    assert project.files() == before


@pytest.mark.parametrize("name", ["draws.csv", "extra/what.txt", "extra"])
def test_a_collision_with_a_file_that_is_named_only_later_is_refused(project, name):
    put(project.write(a={}).results, {f"a/{name}": "mine"})
    with pytest.raises(InputError, match=f"{name} is not fieldshift's"):
        run_config(project.config)
    assert (project.results / "a" / name).read_text() == "mine"


def test_other_files_stay_and_an_edited_table_is_not_overwritten(project):
    mine = {"a/notes.csv": "1", "a/catalogue.fits": "2", "a/manifest.json": USERS_MANIFEST}
    mine |= {
        ".lock": "3",
        "report.html": "4",
        "a/.partial-notes": "5",
        "a/cache/model/weights": "6",
    }
    put(project.results, mine)
    for seed in (1, 2):
        run_config(project.write(a={"seed": seed}).config)
    assert {name: (project.results / name).read_text() for name in mine} == mine
    assert not list(project.results.rglob("*.outdated"))

    put(project.results, {"a/summary.csv": "with my remarks"})
    with pytest.raises(InputError, match="was changed after fieldshift wrote it"):
        run_config(project.write(a={"seed": 3}).config)
    assert (project.results / "a" / "summary.csv").read_text() == "with my remarks"


def test_run_config_leaves_nothing_outdated_after_a_failure(project, monkeypatch):
    project.write(a={}, b={}).run()
    before = project.tables()
    with pytest.raises(InputError, match="absent"):
        run_config(project.write(a={"seed": 2}, b={"weights": "absent"}).config)
    project.assert_tables(before)

    monkeypatch.setenv("TOY_SIGNALS", str(project.signals))
    (project.signals / "refuse-0-0").touch()
    with pytest.raises(InputError, match="study a: rank 0 refuses"):
        run_config(project.write(a={"seed": 2}, b={"seed": 2}).config)
    left = {
        path.suffix for path in project.results.rglob("[!.]*.*") if ".fieldshift" not in path.parts
    }
    assert left == {".h5", ".outdated"}


NO_JOB = ["--dry-run", "--executor dryrun", "--touch", "--list-input-changes", "--summary", "--dag"]
NO_JOB += ["--detailed-summary", "--list-params-changes", "--list-untracked", "--lint", "--unlock"]
NO_JOB += ["--rulegraph", "--filegraph", "--d3dag", "--list-rules", "--list-conda-envs"]
NO_JOB += ["--print-compilation", "--cleanup-shadow", "--delete-temp-output", "--containerize"]


@pytest.mark.parametrize(
    "options", [NO_JOB[1:3], pytest.param(NO_JOB, marks=pytest.mark.system)], ids=["some", "all"]
)
def test_options_that_run_no_job_change_nothing(project, options):
    project.write(a={}, b={}).run()
    before = project.write(a={}, b={"seed": 2}).files()
    for option in options:
        project.start("--forceall", *option.split()).communicate()
        assert project.files() == before, option


def test_a_forced_run_that_fails_loses_nothing(project):
    project.write(a={}).run()
    (project.signals / "refuse-0-0").touch()
    before = {
        path: text for path, text in project.files().items() if ".fieldshift" not in path.parts
    }
    assert "refuses" in project.run("--forceall", fails=True)
    assert before.items() <= project.files().items()


def test_a_file_system_without_locks_changes_nothing(project, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", fail)
    assert len(run_config(project.write(a={}).config)["a"].tables["draws"]) == 8

"""Real studies give the same tables however they are run."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import pytest

from fieldshift.campaign.bundled import SLURM_PROFILE, SNAKEFILE
from fieldshift.campaign.local import run_config
from fieldshift.campaign.machine import Machine

SMALL = {
    "kind": "operators",
    "box": 300,
    "cutoff": 0.15,
    "kept": ["f2", "delta2"],
    "missing": ["g2"],
    "realizations": 6,
    "points": 256,
    "precision": "double",
    "ranks": 2 if Machine.here().has_mpi else 1,
}
TEST_CLUSTER = (
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", 1, "--seconds-between-status-checks", 1),
)


@pytest.fixture
def expected(new_project):
    project = new_project("in process").write(small=SMALL)
    run_config(project.config)
    return project.tables()


def ranks_used(project):
    ranks = set()
    for path in project.results.glob("small/batches/lattice*.h5"):
        with h5py.File(path) as file:
            ranks.add(int(file.attrs["ranks"]))
    return ranks


@pytest.mark.parametrize(("command", "cores"), [("run", 1), ("run", 2), ("snakemake", 2)])
def test_locally(project, expected, command, cores):
    getattr(project.write(small=SMALL), command)("--cores", cores)
    project.assert_tables(expected, tolerance=1e-9)
    assert ranks_used(project) == {min(cores, SMALL["ranks"])}
    assert [path.name for path in project.results.glob("[!.]*/")] == ["small"]


@pytest.fixture(scope="module")
def slurm(mpiexec):
    """The folder of the commands of a running one-node SLURM."""
    if os.geteuid() or not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        (pytest.fail if "CI" in os.environ else pytest.skip)("needs root and SLURM's daemons")
    if " " in sys.executable:
        pytest.skip("Snakemake cannot submit jobs for a Python whose path has a blank")
    script = SNAKEFILE.parent / ".ci" / "slurm"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([script, "start", folder], check=True)
        yield Path(folder) / "bin"
        subprocess.run([script, "stop", folder], check=True)


def submitting(project, slurm):
    project.environment["PATH"] = f"{slurm}:{os.environ['PATH']}"
    return project


@pytest.mark.system
def test_on_slurm(project, expected, slurm):
    options = (*TEST_CLUSTER, "--default-resources", "slurm_partition=other")
    submitting(project, slurm).write(small=SMALL).run("--slurm", *options)
    project.assert_tables(expected, tolerance=1e-9)
    assert ranks_used(project) == {2}
    jobs = subprocess.check_output([slurm / "scontrol", "--oneliner", "show", "jobs"], text=True)
    (job,) = [line for line in jobs.splitlines() if "mpi_batch" in line and "small" in line]
    for wanted in ("Partition=other", "NumTasks=2", "NumCPUs=2", "JobState=COMPLETED"):
        assert wanted in job.split()
    assert re.search(r"TimeLimit=00:1\d:00 .* MinMemoryCPU=\d{3}M", job)


@pytest.mark.system
def test_a_cancelled_slurm_job_is_carried_on_by_plain_snakemake(project, slurm):
    (project.signals / "hold-5").touch()
    run = submitting(project, slurm).write(a={"ranks": 2}).start("--slurm", *TEST_CLUSTER)
    project.held(run)
    subprocess.run([slurm / "scancel", "--user", "root"], check=True)
    output, _ = run.communicate(timeout=300)
    assert "Error: study a: a job was killed" in output
    finished = project.batches()
    assert len(finished) == 2

    project.release()
    project.snakemake("--profile", SLURM_PROFILE, *TEST_CLUSTER)
    assert finished.items() <= project.batches().items()
    assert project.tables()["a/draws.csv"]["index"].tolist() == list(range(8))


@pytest.mark.system
def test_srun_without_pmi_is_an_error(project, slurm):
    options = (*TEST_CLUSTER, "--launcher", "srun --mpi=none")
    output = submitting(project, slurm).write(a={"ranks": 2}).run("--slurm", *options, fails=True)
    assert "started separate worlds of 1" in output

"""Real studies give the same tables however they are run."""

import os
import re
import shlex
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

RANKS = 2 if Machine.here().has_mpi else 1
TEST_CLUSTER = (
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", 1, "--seconds-between-status-checks", 1),
)


@pytest.fixture
def small(small):
    return small | {"ranks": RANKS}


@pytest.fixture
def expected(new_project, small):
    project = new_project("in process").write(small=small)
    run_config(project.config)
    return project.tables()


def ranks_used(project):
    ranks = set()
    for path in project.results.glob("small/batches/lattice*.h5"):
        with h5py.File(path) as file:
            ranks.add(int(file.attrs["ranks"]))
    return ranks


@pytest.mark.parametrize(("command", "cores"), [("run", 1), ("run", 2), ("snakemake", 2)])
def test_locally(project, small, expected, command, cores):
    getattr(project.write(small=small), command)("--cores", cores)
    project.assert_tables(expected, tolerance=1e-9)
    assert ranks_used(project) == {min(cores, RANKS)}
    assert [path.name for path in project.results.glob("[!.]*/")] == ["small"]


@pytest.fixture(scope="module")
def slurm(mpiexec):
    """The folder of the commands of a running SLURM of two nodes."""
    if os.geteuid() or not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        (pytest.fail if "CI" in os.environ else pytest.skip)("needs root and SLURM's daemons")
    if " " in sys.executable:
        pytest.skip("Snakemake cannot submit jobs for a Python whose path has a blank")
    script = SNAKEFILE.parent / ".ci" / "slurm"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([script, "start", folder], check=True)
        yield Path(folder) / "bin"
        subprocess.run([script, "stop", folder], check=True)


@pytest.fixture(scope="module")
def srun(mpiexec):
    """The option for an MPI that srun's default does not suit."""
    is_open_mpi = "Open MPI" in subprocess.getoutput(f"{shlex.quote(mpiexec)} --version")
    return ("--launcher", "srun --mpi=pmix --kill-on-bad-exit") if is_open_mpi else ()


def submitting(project, slurm):
    project.environment["PATH"] = f"{slurm}:{os.environ['PATH']}"
    # The nodes are joined by loopback alone, which Open MPI leaves out unless it is told.
    project.environment |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp"}
    project.environment |= {"OMPI_MCA_btl_tcp_if_include": "lo"}
    return project


def jobs_of(slurm, rule, study):
    jobs = subprocess.check_output([slurm / "scontrol", "--oneliner", "show", "jobs"], text=True)
    return [line for line in jobs.splitlines() if f"rule_{rule}" in line and study in line]


@pytest.mark.system
def test_on_slurm(project, small, expected, slurm, srun):
    options = (*TEST_CLUSTER, *srun, "--default-resources", "slurm_partition=other")
    submitting(project, slurm).write(small=small).run("--slurm", *options)
    project.assert_tables(expected, tolerance=1e-9)
    assert ranks_used(project) == {2}
    (job,) = jobs_of(slurm, "realizations", "small")
    for wanted in ("Partition=other", "NumTasks=2", "NumCPUs=2", "JobState=COMPLETED"):
        assert wanted in job.split()
    assert re.search(r"TimeLimit=00:1\d:00 .* MinMemoryCPU=\d{3}M", job)


@pytest.mark.system
def test_ranks_span_two_nodes(project, small, expected, slurm, srun):
    study = small | {"methods": ["lattice"]}
    options = (*TEST_CLUSTER, *srun, "--set-resources", "realizations:nodes=2")
    submitting(project, slurm).write(**{"wide σ8": study}).run("--slurm", *options)
    (job,) = jobs_of(slurm, "realizations", "wide")
    assert {"NodeList=first,second", "NumTasks=2", "JobState=COMPLETED"} <= set(job.split())
    found, alone = project.tables()["wide σ8/fisher.csv"], expected["small/fisher.csv"]
    assert found.total.tolist() == pytest.approx(alone.total[alone.method == "lattice"].tolist())


@pytest.mark.system
def test_slurms_own_reason_reaches_the_user(project, slurm):
    run_config(submitting(project, slurm).write(a={}).config)
    options = (*TEST_CLUSTER, "--default-resources", "slurm_partition=short")
    output = project.write(a={"seed": 2}).run("--slurm", *options, fails=True)
    assert "Requested time limit is invalid" in output.partition("Error: study a: ")[2]
    assert not project.tables()


@pytest.mark.system
def test_a_cancelled_slurm_job_is_carried_on_by_plain_snakemake(project, slurm, srun):
    (project.signals / "hold-5").touch()
    study = {"ranks": 2, "seconds": 150}
    run = submitting(project, slurm).write(a=study).start("--slurm", *TEST_CLUSTER, *srun)
    project.held(run)
    project.config.write_text("a config: [in the middle of an edit")
    project.wait_until(project.batches, run)
    subprocess.run([slurm / "scancel", "--user", "root"], check=True)
    output, _ = run.communicate(timeout=300)
    assert re.search("Error: study a: .*(CANCELLED|FAILED)", output), output
    finished = project.batches()

    project.release()
    resources = ("--set-resources", f"realizations:mpi='{srun[1]}'") if srun else ()
    project.write(a=study).snakemake("--profile", SLURM_PROFILE, *TEST_CLUSTER, *resources)
    assert finished.items() <= project.batches().items()
    assert project.tables()["a/draws.csv"]["index"].tolist() == list(range(8))


@pytest.mark.system
def test_srun_without_pmi_is_an_error(project, slurm):
    options = (*TEST_CLUSTER, "--launcher", "srun --mpi=none")
    output = submitting(project, slurm).write(a={"ranks": 2}).run("--slurm", *options, fails=True)
    assert "started separate worlds of 1" in output

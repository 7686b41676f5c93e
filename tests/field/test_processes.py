import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fieldshift

JOB = """
from fieldshift.lattice import Lattice, columns
from fieldshift.operators import delta
lattice = Lattice(box=500, cutoff=0.2, precision="{}")
(squared,) = lattice.compile([delta**2])(delta=lattice.white_noise(1, 0))
print(lattice.gram(squared, squared), sum(columns._chunk_to_planes.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_agree_on_odd_and_even_grids(mpirun, ranks):
    worst = json.loads(mpirun(ranks, Path(__file__).with_name("on_ranks.py")))
    assert worst["double"] < 1e-12
    assert worst["single"] < 1e-5


def test_caches_survive_jobs_that_start_at_once_from_an_unwritable_install(tmp_path):
    package = tmp_path / "site" / "fieldshift"
    shutil.copytree(Path(fieldshift.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # Permissions do not bind root, but nobody can write into a file as if it were a folder.
    (package / "lattice" / "__pycache__").touch()
    places = {"PYTHONPATH": package.parent, "XDG_CACHE_HOME": tmp_path / "cache", "HOME": tmp_path}
    environment = os.environ | {name: str(path) for name, path in places.items()}
    environment.pop("NUMBA_CACHE_DIR", None)

    def together(precisions):
        commands = [[sys.executable, "-c", JOB.format(each)] for each in precisions]
        jobs = [subprocess.Popen(c, env=environment, stdout=subprocess.PIPE) for c in commands]
        return [tuple(map(float, job.communicate()[0].split())) for job in jobs]

    cold, warm = together(["single", "double"] * 2), together(["single", "double"])
    assert [value for value, _ in cold + warm] == pytest.approx([cold[1][0]] * 6, rel=1e-5)
    assert [hits for _, hits in warm] == [1, 1]
    assert list(tmp_path.rglob("*.wisdom"))

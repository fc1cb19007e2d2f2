"""planish runs inside DOLFINx's environment, on its Open MPI, and adapts its meshes."""

import re
from pathlib import Path

import pytest

import planish

ROOT = Path(__file__).parents[1]
SETTINGS = (
    f"PYTHONPATH={Path(planish.__file__).parents[1]}",
    "OMPI_ALLOW_RUN_AS_ROOT=1",  # as in most containers
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    "OMPI_MCA_mpi_yield_when_idle=1",
    "OMP_NUM_THREADS=1",
)


@pytest.fixture
def run(solver, tmp_path):
    def on_ranks(count, script):
        launcher = "env", *SETTINGS, "mpiexec", "-n", count
        return solver("dolfinx")(*launcher, "python", "-m", "mpi4py", script, cwd=tmp_path)

    return on_ranks


@pytest.mark.parametrize("ranks", [1, 2])
def test_tags_and_functions_come_across(run, ranks):
    assert "Traceback" not in run(ranks, ROOT / "validation" / "dolfinx_bridge.py")


def test_the_example_lowers_the_error_on_two_ranks(run):
    script = ROOT / "examples" / "dolfinx_loop.py"
    steps = re.findall(r"(\d+) cells: error (\S+), change (\S+)", run(2, script))
    (_, first, _), *_, (cells, last, change) = (map(float, step) for step in steps)
    assert len(steps) == 4 and len(script.read_text("utf-8").splitlines()) < 60
    assert cells < 5000 and last < 0.35 * first and change < 0.02

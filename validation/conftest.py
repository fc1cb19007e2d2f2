"""Real solvers judge what planish writes. Each is installed from conda-forge on first use, and then kept."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path += [
    str(Path(__file__).parents[1] / folder) for folder in ("validation", "benchmarks", "examples/su2")
]

PACKAGES = {
    "openfoam": ["openfoam=2412"],
    "dolfinx": ["fenics-dolfinx=0.11", "numba>=0.64,<0.69"],
    "su2": ["su2=8.5"],
    "calculix": ["calculix=2.23"],
}
ENVIRONMENTS = Path(os.environ.get("PLANISH_SOLVERS") or Path(__file__).parents[1] / ".solvers").absolute()
MOST_SECONDS = 1800  # for one command, so that a solver that hangs fails its test
# These would make a solver's own Python load our packages.
OURS = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


def micromamba(*arguments, cwd=None, check=True):
    if not shutil.which("micromamba"):
        pytest.fail("the solvers are installed with micromamba; put it on the PATH", pytrace=False)
    command = ["micromamba", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name not in OURS}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=cwd, env=environment, text=True, timeout=MOST_SECONDS, **pipes)
    if check and done.returncode:
        pytest.fail(f"{' '.join(command)} ended with {done.returncode}:\n{done.stdout}", pytrace=False)
    return done.stdout


def installed(name):
    """The environment of a solver. One that was left unfinished, or has other packages, is made again."""
    prefix, wanted = ENVIRONMENTS / name, " ".join(PACKAGES[name])
    ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
    with open(ENVIRONMENTS / f"{name}.installed", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)  # several runs may share the folder
        stamp.seek(0)
        if stamp.read() != wanted or not prefix.is_dir():
            stamp.truncate(0)
            if prefix.exists():
                shutil.rmtree(prefix)
            channel = "--override-channels", "--channel", "conda-forge"
            micromamba("create", "--yes", "--quiet", "--prefix", prefix, *channel, *PACKAGES[name])
            stamp.write(wanted)
    return prefix


@pytest.fixture(scope="session")
def solver():
    """`solver("openfoam")("checkMesh", "-allGeometry", cwd=case)` gives all that the command printed.

    A command that ends with an error fails the test, unless `check=False`.
    """

    def runner(name):
        prefix = installed(name)
        return lambda *command, **how: micromamba("run", "--prefix", prefix, *command, **how)

    return runner


@pytest.fixture(scope="session")
def real_meshes():
    """The folder of meshes from other projects, which are not ours to ship."""
    folder = os.environ.get("PLANISH_VALIDATION_MESHES")
    if not folder:
        pytest.skip("run `make validate MESHES=folder` for the real meshes")
    return Path(folder)

import ctypes
import gc
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("benchmarks", "examples", "tools")]
# The tests keep every core busy as it is.
os.environ.setdefault("PLANISH_COMPILE_PROCESSES", "1")


def has_gpu():
    from planish import memory

    return memory.cuda_available()


def pytest_addoption(parser):
    parser.addoption("--record-launches", metavar="FOLDER", help="note there which kernels the tests launch")
    parser.addoption("--compile-launches", metavar="FOLDER", help="compile the kernels noted there for CUDA")


def pytest_sessionfinish(session):
    if folder := session.config.getoption("--record-launches"):
        import launches

        launches.record(folder)


def pytest_collection_modifyitems(items):
    needing = [item for item in items if item.get_closest_marker("gpu")]
    if needing and not has_gpu():
        for item in needing:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[2, 3], ids=["2d", "3d"])
def dimension(request):
    return request.param


@pytest.fixture(scope="session")
def real_meshes():
    """The folder of meshes from other projects, which are not ours to ship."""
    folder = os.environ.get("PLANISH_TEST_MESHES")
    if not folder:
        pytest.skip("set PLANISH_TEST_MESHES to a folder of real meshes")
    return Path(folder)


@pytest.fixture
def backend(device):
    """The `Device` that runs kernels."""
    from planish.compute import choose_device

    return choose_device(device, 3)


@pytest.fixture
def stall():
    """Makes a stream busy for a while, by queueing the C library's `usleep` on it."""
    from planish.memory.allocation.deferred_free import drain_deferred

    # To unpin an earlier test's array during the stall would hold up every CUDA call until its end.
    gc.collect()
    drain_deferred()

    def queue(stream, seconds=0.08):
        stream.activate()
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
        microseconds = ctypes.c_void_p(int(seconds * 1e6))
        assert launch(ctypes.c_void_p(stream.handle), ctypes.CDLL(None).usleep, microseconds) == 0

    return queue


@pytest.fixture
def python(tmp_path):
    """Starts a script in a fresh interpreter, which can import the tests' helpers and its own folder."""
    started = []

    def start(source, **environment):
        script = tmp_path / f"script_{len(started)}.py"
        script.write_text(textwrap.dedent(source), "utf-8")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen([sys.executable, "-B", script], env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def output_of(python):
    """Runs a script to a clean end, and gives what it printed."""

    def run(source, **environment):
        process = python(source, **environment)
        printed = process.communicate(timeout=300)[0]
        assert process.returncode == 0, printed
        return printed.strip()

    return run

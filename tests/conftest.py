import os
import sys
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("benchmarks", "examples")]


def has_gpu():
    from planish import memory

    return memory.cuda_available()


def pytest_collection_modifyitems(items):
    needing = [item for item in items if item.get_closest_marker("gpu")]
    if needing and not has_gpu():
        for item in needing:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def real_meshes():
    """The folder of meshes from other projects, which are not ours to ship."""
    folder = os.environ.get("PLANISH_TEST_MESHES")
    if not folder:
        pytest.skip("set PLANISH_TEST_MESHES to a folder of real meshes")
    return Path(folder)

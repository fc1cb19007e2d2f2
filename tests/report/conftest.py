import pytest
from samples import tiny_mesh


@pytest.fixture(params=["plane", "volume", "surface"])
def mesh(request):
    """Jittered, with cells of both orientations."""
    return tiny_mesh(request.param)


@pytest.fixture(params=["plane", "volume"])
def solid(request):
    """A mesh that fills its space, and so can be tangled."""
    return tiny_mesh(request.param)

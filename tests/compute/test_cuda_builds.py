"""Every kernel compiles for a GPU, which takes none. `make test` runs this after the other tests."""

from importlib.util import find_spec

import launches
import pytest

CAPABILITY = 9, 0


def pytest_generate_tests(metafunc):
    wanted = metafunc.config.getoption("--compile-launches")
    metafunc.parametrize("name", sorted(launches.all_kernels()) if wanted else [])


@pytest.fixture(scope="module")
def signatures(pytestconfig):
    if not find_spec("numba_cuda"):
        pytest.skip("needs the extra cuda12 or cuda13")
    return launches.recorded(pytestconfig.getoption("--compile-launches"))


def test_the_kernel_compiles_for_cuda(name, signatures):
    from planish.compute.jit.compiler import compile_for_cuda

    known = signatures.get(name)
    assert known, "no test launches this kernel"
    # The simplest is in 2D without a metric, and the fullest in 3D with all that the kernel can take.
    for signature in dict.fromkeys([known[0], known[-1]]):
        symbol, cubin = compile_for_cuda(launches.imported_kernels()[name], signature, CAPABILITY)
        assert cubin.startswith(b"\x7fELF") and symbol.encode() in cubin

import inspect
import pickle

import pytest

from planish import memory
from planish.memory.cuda.errors import check_core

WITHOUT_GPU = """
    from planish import memory
    assert not memory.cuda_available()
    for attempt in (memory.Buffer, memory.Stream, lambda: memory.upload([1], "pinned")):
        try:
            attempt()
        except memory.CudaError as error:
            print(error)
    assert memory.Arena(8, kind="host").empty(1, "u1").download().size == 1
"""


def test_the_host_kind_imports_no_cuda_no_numba_and_no_mesh_code(script):
    code = """
        import sys, numpy as np
        from planish import memory
        memory.upload(np.ones(1 << 22), "host").download()
        print([name for name in sys.modules if name.startswith(("cuda", "numba", "planish.mesh"))])
    """
    assert script(code) == "[]\n"


def test_missing_packages_are_named(script):
    printed = script(
        "\n    import sys; sys.modules['cuda'] = sys.modules['cuda.bindings'] = None" + WITHOUT_GPU
    )
    assert printed.count("install planish[cuda13]") == 3


def test_a_missing_gpu_is_named(script):
    pytest.importorskip("cuda.bindings")
    printed = script(WITHOUT_GPU, CUDA_VISIBLE_DEVICES="")
    assert printed.count("CUDA_ERROR_NO_DEVICE") == printed.count("kind='host'") == 3


@pytest.mark.gpu
def test_failures_within_cuda_core_are_cuda_errors_too():
    stream = memory.Stream()
    with stream.context, pytest.raises(memory.OutOfMemoryError) as caught:
        check_core(lambda: stream.context.core_device.allocate(1 << 50, stream=stream.owner))
    assert (caught.value.code, caught.value.file) == (2, __file__)
    with pytest.raises(ZeroDivisionError):
        check_core(divmod, 1, 0)


def test_check_unwraps_results():
    assert (memory.check((0,)), memory.check((0, "a")), memory.check((0, 1, 2))) == (None, "a", (1, 2))


def test_check_names_the_call_and_the_callers_line():
    driver = pytest.importorskip("cuda.bindings.driver")

    def cuRefuse():
        return (driver.CUresult.CUDA_ERROR_INVALID_VALUE,)

    with pytest.raises(memory.CudaError) as caught:
        line = inspect.currentframe().f_lineno + 1
        memory.check(cuRefuse())
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.name, error.call) == (1, "CUDA_ERROR_INVALID_VALUE", "cuRefuse")
    assert str(error).startswith(f"{__file__}:{line}: cuRefuse failed with CUDA_ERROR_INVALID_VALUE (1): ")
    with pytest.raises(MemoryError, match="my call"):
        memory.check((driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, 0), "my call")


@pytest.mark.gpu
def test_real_failures_carry_cudas_description():
    from cuda.bindings import driver, runtime

    memory.as_stream().activate()
    with pytest.raises(memory.CudaError, match=r"cuDeviceGet .*\(101\): invalid device ordinal"):
        memory.check(driver.cuDeviceGet(999))
    with pytest.raises(memory.CudaError, match=r"cudaSetDevice .*cudaErrorInvalidDevice.*invalid device"):
        memory.check(runtime.cudaSetDevice(999))
    runtime.cudaGetLastError()
    array = memory.upload([1])
    with pytest.raises(memory.CudaError, match="cuMemcpy") as caught:
        memory.wrap(array.address + (1 << 44), 1 << 24, "u1", device=0).download()
    assert caught.value.file == __file__ and array.download() == 1

import pytest
from shapes import box

import planish
from planish import PlanishError, memory
from planish.compute import choose_device


@pytest.mark.parametrize("device", ["gpu", "CUDA", "cuda:", "cuda:-1", None, 0])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(PlanishError, match="device must be"):
        choose_device(device)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(PlanishError, match="threads must be"):
        choose_device("cpu", threads)


@pytest.mark.skipif(memory.cuda_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("verb", [planish.smooth, planish.improve, planish.adapt, planish.Smoother])
def test_cuda_without_a_gpu_is_an_error_and_no_fallback(verb):
    with pytest.raises(memory.CudaError, match="or use device='cpu'"):
        verb(box(2, 2), 0.5, device="cuda")


def test_auto_takes_the_gpu_only_for_a_large_job():
    assert choose_device(core_seconds=0.001, launch_seconds=0.006).name == "cpu"
    assert choose_device(core_seconds=1e4).name == ("cuda" if memory.cuda_available() else "cpu")


def test_a_small_job_starts_neither_cuda_nor_a_compiler_that_it_does_not_need(output_of):
    planish.smooth(box(4, 2, 0.3))
    source = """
        import sys, planish, shapes
        device = planish.smooth(shapes.box(4, 2, 0.3)).summary.device
        print(device[:3], "cuda.bindings.driver" in sys.modules, "numba" in sys.modules)
    """
    assert output_of(source) == "cpu False False"


BREAK_IMPORT = """
    import sys

    class Refuser:
        def find_spec(name, path, target=None):
            if name == "cuda.core":
                raise {error}("it needs\\nanother release")

    sys.meta_path.insert(0, Refuser)
"""
# What the driver answers on machines that the tests cannot have.
WITHOUT_POOLS = """
    from planish.memory.cuda import driver
    driver._attribute = lambda device, name: 0
"""
HELD_BY_ANOTHER = """
    from planish.memory.cuda import driver
    driver.device_count()
    driver._attribute = lambda device, name: 3 if name == "COMPUTE_MODE" else 1
    driver.cu.cuDevicePrimaryCtxRetain = lambda device: (driver.cu.CUresult.CUDA_ERROR_DEVICE_UNAVAILABLE,)
"""
WITHOUT_NVVM = """
    import cuda.pathfinder, planish.memory
    planish.memory.device_count()

    def missing(name):
        raise cuda.pathfinder.DynamicLibNotFoundError(name)

    cuda.pathfinder.load_nvidia_dynamic_lib = missing
"""
BOTH_CHOICES = """
    import warnings
    from planish import memory
    from planish.compute import choose_device

    with warnings.catch_warnings(record=True) as caught:
        print(choose_device("auto", 1, core_seconds=1e4).name, *(warning.message for warning in caught))
    try:
        choose_device("cuda")
    except memory.CudaError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        pytest.param(
            BREAK_IMPORT.format(error=error),
            "cuda-core fails to import: it needs another release",
            id=f"cuda-core raises {error}",
        )
        for error in ("ImportError", "ValueError")
    ]
    + [
        pytest.param(fault, cause, marks=pytest.mark.gpu, id=name)
        for name, fault, cause in [
            ("no pools", WITHOUT_POOLS, "GPU 0 has no memory pools"),
            ("exclusive", HELD_BY_ANOTHER, "GPU 0 is in exclusive mode"),
            ("compiler", WITHOUT_NVVM, "no kernel compiles for cuda"),
        ]
    ],
)
def test_cuda_gives_the_true_cause_and_auto_takes_the_cpu(fault, cause, output_of):
    pytest.importorskip("numba_cuda")
    automatic, named = output_of(fault + BOTH_CHOICES).splitlines()[-2:]
    assert automatic.startswith("cpu the job runs on the CPU") and "kind=" not in automatic
    assert cause in automatic and cause in named


def test_auto_is_quiet_where_there_is_no_gpu(output_of):
    assert output_of(BOTH_CHOICES, CUDA_VISIBLE_DEVICES="").splitlines()[0] == "cpu"


@pytest.mark.gpu
def test_auto_follows_the_data_and_a_missing_card_is_an_error():
    assert choose_device(data=memory.upload(box(2, 2).points)).name == "cuda"
    with pytest.raises((memory.CudaError, ValueError)):
        choose_device("cuda:99")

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
    with pytest.raises(memory.CudaError):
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


@pytest.mark.gpu
def test_auto_follows_the_data_and_a_missing_card_is_an_error():
    assert choose_device(data=memory.upload(box(2, 2).points)).name == "cuda"
    with pytest.raises((memory.CudaError, ValueError)):
        choose_device("cuda:99")

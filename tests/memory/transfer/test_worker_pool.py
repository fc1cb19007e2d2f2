"""The compiled copy workers need no GPU, though only transfers use them."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from planish.memory.transfer import worker_pool as module

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the CUDA kinds are for Linux")


@pytest.fixture(scope="module")
def workers():
    workers = module.WorkerPool()
    workers._grow(3)
    return workers


def end(array):
    return array.ctypes.data, array.strides[0]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-2, 3:900], np.s_[:1], np.s_[:0]], ids=str)
def test_rows_are_copied_and_nothing_else(workers, key, streaming, noise):
    source, target = noise((200, 1001), "u1"), noise((200, 1001), "u1")
    model = target.copy()
    model[key] = source[key]
    workers.copy(3, end(target[key]), end(source[key]), source[key].shape[1], source[key].size, streaming)
    assert np.array_equal(target, model)


def test_prefault_writes_only_its_places(workers):
    target = np.full((5, 100), 255, "u1")
    workers.prefault(3, end(target), 4)
    assert (
        (target[:, 1:] == 255).all()
        and target[4, 0] == 255
        and (target[:4, 0] == target.ctypes.data % 256).all()
    )


def test_callers_take_turns_and_idle_workers_sleep(workers, noise, eventually):
    def exact(source):
        target = np.zeros_like(source)
        workers.copy(3, end(target), end(source), source.size, source.size, True)
        return np.array_equal(source, target)

    def quiet():
        before = time.process_time()
        time.sleep(0.02)
        return time.process_time() - before < 0.005

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(exact, [noise(size, "u1") for size in range(1, 90_000, 97)]))
    assert eventually(quiet)


def test_the_workers_start_late_and_within_the_usable_cores(monkeypatch):
    workers = module.WorkerPool()
    monkeypatch.setattr(module, "usable_cores", lambda: 3)
    monkeypatch.setattr(module, "sys", SimpleNamespace(modules={}))
    assert [workers.request(2 << 20) for _ in range(8)] == [0] * 7 + [2]
    monkeypatch.setattr(module, "usable_cores", lambda: 1)
    assert workers.request(1 << 30) == 0


def test_exit_is_quiet_while_workers_are_awake(script):
    code = """
        from planish.memory.transfer.worker_pool import copy_workers
        copy_workers._grow(3)
        copy_workers.copy(3, (0, 0), (0, 0), 1, 0, False)
        import numba
        print(numba.njit(lambda x: x + 1)(1))
        copy_workers.copy(3, (0, 0), (0, 0), 1, 0, False)
    """
    assert script(code) == "2\n"

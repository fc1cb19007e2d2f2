"""CPU threads among the caller's own threads and processes."""

import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from invariants import check_identical
from shapes import box

import planish
from planish.compute import choose_device, kernel
from planish.compute.primitives import atomic_add, peek, relax

JOB = """
import hashlib
import planish
from shapes import box

def job(seed):
    result = planish.smooth(box(130, 2, 0.3, seed), sweeps=2, device="cpu", threads=3)
    return hashlib.sha256(result.points).hexdigest()
"""


@kernel
def meet(i, counters, patience):
    """Item 0 waits for another item to run, which only another thread can bring about."""
    if i:
        atomic_add(counters, 0, 1)
        return
    for _ in range(patience):
        if peek(counters, 0):
            counters[1] = 1
            return
        relax()


@kernel
def fail(i, wanted):
    if wanted:
        raise ValueError


@pytest.mark.parametrize("threads, patience, met", [(1, 10**5, 0), (2, 10**6, 1)])
def test_workers_join_in_even_after_a_rest(threads, patience, met):
    device = choose_device("cpu", threads)
    for _ in range(2):
        counters = device.zeros(2, np.int64)
        for _ in range(200 if met else 1):  # on a busy machine a worker can miss a launch
            counters.fill(0)
            device.run(meet, 4096, counters, patience)
            if device.fetch(counters)[1]:
                break
        assert device.fetch(counters)[1] == met
        time.sleep(0.05)


def test_a_kernel_that_raises_does_not_spoil_the_device():
    device = choose_device("cpu", 2)
    with pytest.raises(RuntimeError, match="fail"):
        device.run(fail, 5000, 1)
    device.run(fail, 5000, 0)


def test_several_python_threads_call_at_once(device):
    def job(seed):
        return planish.adapt(box(30, 2, 0.3, seed), 0.01, device=device, threads=2)

    with ThreadPoolExecutor(4) as pool:
        for seed, result in enumerate(pool.map(job, range(4))):
            check_identical(result, job(seed))


@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_children_work_after_their_parent_has(start, output_of):
    source = f"""
if __name__ == "__main__":
    import multiprocessing

    own = [job(0), job(1)]
    with multiprocessing.get_context({start!r}).Pool(2) as pool:
        print(pool.map(job, [0, 1]) == own)
"""
    assert output_of(JOB + source, PYTHONWARNINGS="ignore") == "True"


def test_a_thread_works_on_after_the_main_thread_has_ended(output_of):
    source = """
import threading

def late():
    threading.main_thread().join()
    print(job(0) == own)

own = job(0)
threading.Thread(target=late).start()
"""
    assert output_of(JOB + source) == "True"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_the_default_thread_count_follows_the_affinity():
    cores = os.sched_getaffinity(0)
    assert choose_device("cpu").threads == len(cores)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert planish.smooth(box(4, 2), device="cpu").summary.device == "cpu (1 thread)"
    finally:
        os.sched_setaffinity(0, cores)

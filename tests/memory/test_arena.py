import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from planish import memory


def job(arena):
    first = arena.empty(100, "f8")
    first.fill(1)
    for size in (1000, 50):
        with arena.scope():
            scratch = arena.empty((size, 3), "f8")
            arena.empty_pitched((3, 5), "u1")
            memory.copy(first[:50], scratch[:50, 0])
    return first


@pytest.mark.parametrize("alignment", [1, 64, 4096])
def test_pieces_are_consecutive_and_aligned(kind, alignment):
    arena = memory.Arena(20_000, kind=kind, alignment=alignment)
    first, second = arena.empty(10, "u1"), arena.empty((2, 3), "u1")
    step = max(10, alignment)
    assert first.address % alignment == 0 and second.address == first.address + step
    assert arena.used == arena.peak == step + max(6, alignment)
    assert (second.kind, arena.kind, arena.capacity, arena.alignment) == (kind, kind, 20_000, alignment)


@pytest.mark.parametrize("alignment", [0, 3, -4])
def test_alignment_is_a_power_of_two(alignment):
    with pytest.raises(ValueError, match="alignment"):
        memory.Arena.counting(alignment=alignment)


def test_a_scope_releases_its_arrays_even_on_an_error(kind):
    arena = memory.Arena(1024, kind=kind)
    kept = arena.empty(4, "i4")
    kept.fill(7)
    with pytest.raises(KeyError), arena.scope():
        inner = arena.empty(300, "u1")
        view = inner[1:]
        raise KeyError
    assert (arena.used, arena.peak) == (256, 768)
    for array in (inner, view):
        with pytest.raises(ValueError, match="released"):
            array.download()
    assert arena.empty(1, "u1").address == inner.address and kept.download().tolist() == [7] * 4


def test_release_goes_last_first(kind):
    arena = memory.Arena(1024, kind=kind)
    first, second = arena.empty(1, "u1"), arena.empty(1, "u1")
    with pytest.raises(ValueError, match="newest"):
        arena.release(first)
    arena.release(second)
    assert arena.used == 256
    arena.reset()
    assert (arena.used, arena.peak, first.closed) == (0, 512, True)


def test_a_refused_request_changes_no_figure(kind):
    arena = memory.Arena(1000, kind=kind)
    arena.empty(1, "u1")
    with pytest.raises(MemoryError, match=r"745 bytes.*744 bytes free"):
        arena.empty(745, "u1")
    assert arena.used == arena.peak == 256
    assert arena.empty(744, "u1").nbytes == 744


def test_a_dry_run_gives_exactly_the_capacity_needed(kind):
    counter = memory.Arena.counting()
    phantom = job(counter)
    assert (counter.kind, phantom.kind, phantom.address, counter.capacity) == (
        "counting",
        "counting",
        0,
        None,
    )
    real = memory.Arena(counter.peak, kind=kind)
    assert (job(real).download() == 1).all() and real.peak == counter.peak
    with pytest.raises(MemoryError):
        job(memory.Arena(counter.peak - 1, kind=kind))


def test_a_counting_array_checks_sizes_and_yields_no_data():
    counter = memory.Arena.counting()
    phantom = counter.empty(5 << 30, "u1")
    assert counter.peak == 5 << 30
    with pytest.raises(ValueError, match="shape"):
        memory.copy(phantom[:3], phantom[:4])
    for use in (phantom[:3].download, lambda: memory.copy(b"abc", phantom[:3]), lambda: np.asarray(phantom)):
        with pytest.raises(ValueError, match="no memory"):
            use()


def test_an_arena_over_existing_memory(kind):
    whole = memory.upload(np.zeros(300, "u1"), kind)
    arena = memory.Arena.over(whole[1:], alignment=64)
    arena.empty(2, "u1").fill(5)
    assert arena.capacity == 236 and np.flatnonzero(whole.download()).tolist() == [64, 65]


def test_an_exported_range_is_not_reused(kind):
    arena = memory.Arena(512, kind=kind)
    with arena.scope():
        array = arena.empty(4, "u1")
        capsule = array.__dlpack__()
    with arena.scope():
        assert arena.empty(4, "u1").address == array.address + 256
        with pytest.raises(MemoryError, match="still viewed"):
            arena.empty(4, "u1")
    del capsule
    assert arena.used == 0 and arena.empty(4, "u1").address == array.address


def test_an_export_outlives_the_arena():
    with memory.Arena(1 << 26, kind="host") as arena:
        array = arena.empty(4, "i8")
        array.fill(3)
        view = np.asarray(array)
    with pytest.raises(ValueError, match="closed"):
        arena.empty(1, "u1")
    del arena, array
    assert view.tolist() == [3] * 4


def test_threads_leave_each_others_scopes_alone():
    arena, steps = memory.Arena(4096, kind="host"), threading.Barrier(2, timeout=30)

    def inner():
        steps.wait()
        with arena.scope():
            array = arena.empty(8, "u1")
            steps.wait()
            steps.wait()
            return array.closed

    with ThreadPoolExecutor(1) as threads:
        closed_early = threads.submit(inner)
        with arena.scope():
            steps.wait()
            steps.wait()
            outer = arena.empty(8, "u1")
        closed_in_time = outer.closed
        steps.wait()
        assert closed_in_time and not closed_early.result() and arena.used == 0


def test_a_scope_takes_in_what_its_workers_allocate():
    arena = memory.Arena(4096, kind="host")
    with ThreadPoolExecutor(2) as threads, arena.scope():
        arrays = list(threads.map(arena.empty, [8, 8], ["u1", "u1"]))
    assert all(array.closed for array in arrays) and arena.used == 0

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from planish import memory

gpu = pytest.mark.gpu
pooled = pytest.mark.parametrize("pool_kind", ["device", "pinned"])


@gpu
@pooled
def test_129_mb_take_about_that_and_trim_gives_them_back(pool_kind, eventually):
    pool = memory.Pool(pool_kind)
    array = memory.empty(129_000_000, "u1", pool=pool)
    used = pool.statistics().used
    assert 129_000_000 <= used < 132_000_000
    del array
    assert eventually(lambda: pool.statistics().used == 0)
    assert pool.statistics().cached >= used == pool.statistics().peak
    pool.trim()
    assert pool.statistics() == (0, 0, used, None)


@gpu
@pooled
def test_a_pool_keeps_to_its_limit(pool_kind):
    pool = memory.Pool(pool_kind, limit=10 << 20)
    first = memory.empty(6 << 20, "u1", pool=pool)
    with pytest.raises(memory.OutOfMemoryError, match="limit") as caught:
        memory.empty(5 << 20, "u1", pool=pool)
    assert (caught.value.requested, caught.value.free) == (5 << 20, 4 << 20)
    first.download()
    del first
    assert memory.empty(9 << 20, "u1", pool=pool).nbytes == pool.statistics().peak


@gpu
@pooled
def test_dropped_transfers_do_not_count_against_the_limit_or_outlast_trim(pool_kind):
    pool = memory.Pool(pool_kind, limit=10 << 20)
    other = memory.empty(6 << 20, "u1", kind="device" if pool_kind == "pinned" else "pinned")
    for _ in range(20):
        memory.copy_async(other, memory.empty(6 << 20, "u1", pool=pool))
    pool.trim()
    assert pool.statistics()[:2] == (0, 0)


@gpu
def test_a_loop_of_downloads_reuses_a_few_pinned_blocks():
    array = memory.upload(np.ones(1 << 18))
    addresses = {array.download_async().wait().ctypes.data for _ in range(300)}
    assert len(addresses) < 10


@gpu
@pooled
def test_blocks_are_freed_in_any_order_and_reused(pool_kind):
    pool = memory.Pool(pool_kind)
    arrays = [memory.empty(1000, "u1", pool=pool) for _ in range(3)]
    addresses = {array.address for array in arrays}
    memory.as_stream().synchronize()
    for place in (1, 0, 2):
        arrays[place].close()
    assert pool.statistics().used == 0 and memory.empty(990, "u1", pool=pool).address in addresses


@gpu
def test_changing_sizes_do_not_pile_up():
    pool = memory.Pool()
    for size in range(1 << 20, 1 << 30, 3 << 20):
        memory.empty(size, "u1", pool=pool)
    assert pool.statistics().cached < 3 << 30


@gpu
def test_cached_memory_is_given_back_when_the_device_is_full():
    stream = memory.Stream()
    size = int(memory.free_bytes() * 0.55)
    memory.empty(size, "u1", stream=stream)
    assert memory.free_bytes() > 1.5 * size
    array = memory.empty(size, "u1")
    with pytest.raises(memory.OutOfMemoryError) as caught:
        memory.empty(size, "u1")
    assert caught.value.free < size
    del array
    memory.pool().trim()
    assert memory.upload([1, 2]).download().tolist() == [1, 2]


def test_running_out_of_memory_says_how_much_and_harms_nothing(kind):
    array = memory.upload(np.arange(3), kind)
    for nbytes in (1 << 50, 1 << 70):
        with pytest.raises(MemoryError, match=rf"{nbytes} bytes.* free") as caught:
            memory.empty(nbytes, "u1", kind=kind)
        assert isinstance(caught.value, memory.CudaError) and caught.value.file == __file__
        assert caught.value.requested == nbytes and 0 < caught.value.free < nbytes
    assert array.copy().download().tolist() == [0, 1, 2] and memory.free_bytes(kind) > 0


def test_100_000_cycles_on_eight_threads_leak_nothing(kind, eventually):
    def cycles(seed, count):
        stream = None if kind == "host" or seed % 2 else memory.Stream()
        values = np.full(700, seed, "i4")
        for cycle in range(count):
            size = cycle % 700 + 1
            array = memory.upload(values[:size], kind, stream=stream)
            if cycle % 50 == 0:
                assert (array.copy().download() == seed).all()

    def run(count):
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(cycles, range(8), [count] * 8))

    def settled():
        if kind == "host":
            return 0
        memory.pool(kind).trim()
        return sum(memory.pool(kind).statistics()[:2])

    run(10)
    before = settled()
    run(12_000)
    tracemalloc.start()
    run(500)
    assert eventually(lambda: settled() <= before)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 100_000


@gpu
@pooled
def test_dropping_things_in_every_order(pool_kind):
    for order in itertools.permutations(["pool", "stream", "array", "buffer", "view"]):
        things = {"pool": memory.Pool(pool_kind), "stream": memory.Stream()}
        things["buffer"] = memory.Buffer.from_host(b"abc", kind=pool_kind, stream=things["stream"])
        things["array"] = memory.empty(3, "u1", stream=things["stream"], pool=things["pool"])
        memory.copy(things["buffer"].view(), things["array"])
        things["view"] = things["array"][1:]
        for name in order:
            del things[name]
            assert "view" not in things or things["view"].download().tobytes() == b"bc"


@gpu
def test_a_dropped_pool_gives_its_memory_back_even_from_a_cycle(script):
    code = """
        import gc
        from planish import memory
        for _ in range(memory.free_bytes() // (960 << 20) + 2):  # in all, more than the device holds
            pool = memory.Pool()
            cycle = [memory.empty(48 << 20, "u1", stream=memory.Stream(), pool=pool) for _ in range(20)]
            cycle.append(cycle)
            del pool, cycle
            gc.collect()
        print(memory.upload([1]).download())
    """
    assert script(code) == "[1]\n"


def test_exit_is_quiet_with_everything_alive(kind, script):
    code = f"""
        import numpy as np
        from planish import memory
        values = np.ones(1 << 22)
        array = memory.upload(values, "{kind}")
        cycle = [array[1:], array.__dlpack__(), memory.Arena(99, kind="{kind}").empty(3, "u1")]
        cycle.append(cycle)
        if array.stream:
            stream, pool, pin = memory.Stream(), memory.Pool("{kind}"), memory.Pin(values)
            cycle += [memory.empty(9, "u1", stream=stream, pool=pool), pin.upload()]
            cycle.append(memory.upload_async(values + 1))
            array.download_async()
        print("done")
    """
    assert script(code) == "done\n"


@pytest.mark.parametrize("leave", ["os._exit", "sys.exit"])
def test_a_forked_child_has_the_host_kind(kind, leave, script):
    code = f"""
        import os, sys, warnings, numpy as np
        from planish import memory
        warnings.simplefilter("ignore", DeprecationWarning)
        values = np.ones(1 << 22)
        array = memory.upload(values, "{kind}")
        others = array.stream and [memory.Pool("{kind}"), memory.Stream(), memory.upload_async(values)]
        if os.fork() == 0:
            del array, others
            fine = memory.upload(values, "host").download().all()
            {leave}(0 if fine and ("{kind}" == "host" or not memory.cuda_available()) else 1)
        print(os.wait()[1], array.download().all())
    """
    assert script(code) == "0 True\n"


@gpu
def test_a_forked_child_survives_what_other_threads_held(script):
    code = """
        import os, threading, warnings, numpy as np
        from planish import memory
        warnings.simplefilter("ignore", DeprecationWarning)
        local, steps, values = threading.local(), threading.Barrier(2), np.ones(1 << 22)

        def hold():
            stream = memory.Stream()
            local.things = [memory.empty(9, "u1", stream=stream, pool=memory.Pool()), memory.Pin(values)]
            del stream
            steps.wait()
            steps.wait()

        threading.Thread(target=hold).start()
        steps.wait()
        memory.empty(9, "u1")
        if os.fork() == 0:
            try:
                memory.empty(9, "u1")
            except memory.CudaError as error:
                os._exit(0 if "fork" in str(error) and values.all() else 1)
            os._exit(2)
        print(os.wait()[1])
        steps.wait()
    """
    assert script(code) == "0\n"

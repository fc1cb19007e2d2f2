import asyncio
import gc
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from planish import memory
from planish.memory.transfer.pinning import is_pinned

gpu = pytest.mark.gpu


def pinned_now(array):
    with memory.as_stream().context:
        return is_pinned(array.ctypes.data, array.ctypes.data + array.nbytes)


@pytest.fixture(params=["copied", "pinned in place"])
def either_way(request, monkeypatch):
    """Very large sources are pinned in place, which is tried here on small ones."""
    if request.param != "copied":
        monkeypatch.setattr("planish.memory.transfer.asynchronous.MAX_COPIED_BYTES", 0)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("key", [np.s_[:], np.s_[3:, 5:200], np.s_[::-1, ::7], np.s_[:0]], ids=str)
def test_async_copies_between_any_kinds(kind, other_kind, key, noise):
    values, model = noise((90, 300)), noise((90, 300))
    source, target = memory.upload(values, kind), memory.upload(model, other_kind)
    view = target[key]
    transfer = memory.copy_async(source[key], view)
    assert transfer.wait() is view and transfer.done() and transfer.wait() is view
    model[key] = values[key]
    assert_array_equal(target.download_async().wait(), model)


def test_a_transfer_can_be_awaited(kind, stall, noise):
    values = noise(1000)
    array = memory.upload(values, kind)
    if array.stream:
        stall(array.stream)

    async def fetch():
        return await array.download_async(np.zeros_like(values))

    assert_array_equal(asyncio.run(fetch()), values)


@gpu
@pytest.mark.parametrize("count", [10, 3_000_000])
@pytest.mark.usefixtures("either_way")
def test_borrowing_never_waits_for_the_stream(count, stall, noise):
    values, out, stream = noise(count), np.zeros(count, "u4"), memory.Stream()
    stall(stream, 0.4)
    upload = memory.upload_async(values, stream=stream)
    downloads = [upload.target.download_async(out), upload.target.download_async()]
    assert not upload.done() and not downloads[0].done() and downloads[0].target is None
    assert downloads[0].wait() is out and upload.done()
    assert np.array_equal(out, values) and np.array_equal(downloads[1].wait(), values)
    assert upload.wait() is upload.target and not pinned_now(values) and not pinned_now(out)


@gpu
@pytest.mark.usefixtures("either_way")
def test_a_dropped_transfer_keeps_both_ends_until_it_is_over(stall, eventually):
    values, stream = np.arange(1_000_000), memory.Stream()
    alive = weakref.ref(values)
    stall(stream, 0.2)
    array = memory.upload_async(values, stream=stream).target
    del values
    assert alive() is not None
    assert np.array_equal(array.download(), np.arange(1_000_000))
    assert eventually(lambda: alive() is None)


@gpu
def test_a_transfer_dropped_in_a_cycle_still_holds_an_arenas_range(stall, eventually):
    arena, source = memory.Arena(8192, kind="host"), memory.upload(np.ones(1024), stream=memory.Stream())
    gc.collect()
    stall(source.stream, 0.5)
    with arena.scope():
        cycle = [memory.copy_async(source, arena.empty(1024, float))]
    cycle.append(cycle)
    del cycle
    gc.collect(1)
    assert arena.used == 8192 and not source.stream.done()
    assert eventually(lambda: arena.used == 0)


@gpu
@pytest.mark.parametrize("dtype", ["u1", "u8"])
def test_pin_locks_every_byte_for_its_scope(dtype, noise):
    values = noise(100_001, dtype)
    with memory.Pin(values) as pin:
        assert pinned_now(values) and (pin.array.kind, pin.array.address) == ("pinned", values.ctypes.data)
        assert pin.stream is not memory.as_stream()
    pin.close()
    assert not pinned_now(values)
    with pytest.raises(ValueError, match="no longer pinned"):
        pin.upload()


@gpu
def test_pin_moves_whole_arrays_on_its_stream(stall, noise):
    values = noise(5000, "u8")
    host, array = values.copy(), memory.empty(5000, "u8")
    with memory.Pin(host) as pin:
        stall(pin.stream)
        transfer = pin.upload(array)
        assert not transfer.done()
        pin.wait()
        assert transfer.done()
        host[:] = 0
        with pytest.raises(ValueError, match="shape"):
            pin.download(array[1:])
        stall(pin.stream)
        pin.download(array)
    assert_array_equal(host, values)


@gpu
def test_pin_moves_packed_rows_to_and_from_pitched_ones(noise):
    values, stream = noise((33, 70), "u8"), memory.Stream()
    host, array = values.copy(), memory.empty_pitched((33, 70), "u8")
    with memory.Pin(host, stream=stream) as pin:
        assert pin.stream is stream
        pin.upload(array).wait()
        host[:] = 0
        assert_array_equal(pin.download(array).wait(), values)
    assert_array_equal(array.download(), values)


@gpu
@pytest.mark.usefixtures("either_way")
def test_overlapping_pins_and_copies_that_straddle_them(noise):
    values = noise((400, 1000))
    flat = values.reshape(-1)
    with memory.Pin(flat[1001:200_003]) as first:
        for straddling in (values, flat[:50_000], flat[150_000:250_000], flat[150_000:]):
            expected = straddling.copy()
            assert_array_equal(memory.upload(straddling).download(straddling), expected)
        with memory.Pin(flat[100_000:300_001]) as second, memory.Pin(values) as whole:
            first.close()
            assert_array_equal(second.upload().wait().download(), flat[100_000:300_001])
            assert_array_equal(memory.upload(whole.array).download(), values)
            assert_array_equal(memory.upload_async(values[::-2, 3:]).wait().download(), values[::-2, 3:])
            memory.upload(np.ones_like(values)).download_async(values).wait()
    assert (values == 1).all() and not pinned_now(flat[150_000:150_001])


@gpu
@pytest.mark.usefixtures("either_way")
def test_small_neighbours_on_one_page_are_pinned_apart():
    values = np.arange(400)
    transfers = [memory.upload_async(values[start : start + 10]) for start in range(0, 400, 20)]
    assert_array_equal(memory.upload(values[10:20]).download(), values[10:20])
    assert [int(transfer.wait()[0].download()) for transfer in transfers] == list(range(0, 400, 20))


@gpu
@pytest.mark.parametrize("mode", ["r", "r+", "c"])
@pytest.mark.usefixtures("either_way")
def test_a_mapped_file_can_be_borrowed(mode, tmp_path, noise):
    values = noise(100_000)
    np.save(tmp_path / "values.npy", values)
    mapped = np.load(tmp_path / "values.npy", mmap_mode=mode)
    assert_array_equal(memory.upload_async(mapped).wait().download(), values)
    assert_array_equal(memory.upload(mapped).download(), values)


@gpu
@pytest.mark.usefixtures("either_way")
def test_borrowing_an_array_in_fortran_order_does_not_fill_the_queue(stall, noise):
    values, stream = noise((2500, 2500)).T, memory.Stream()
    stall(stream, 1)
    transfer = memory.upload_async(values, stream=stream)
    assert not stream.done()
    assert np.array_equal(transfer.wait().download(), values)


@gpu
@pytest.mark.parametrize("shape", [(2500, 2500), (150, 150, 150)], ids=str)
@pytest.mark.parametrize("step", [1, -1])
def test_a_target_in_another_order_does_not_fill_the_queue(shape, step, stall, noise):
    values, stream = noise(shape).T, memory.Stream()
    target = memory.empty(shape, values.dtype, stream=stream).T[::step]
    stall(stream, 1)
    transfer = memory.copy_async(values, target)
    assert not stream.done()
    assert transfer.wait() is target and np.array_equal(target.download(), values)


@gpu
def test_uploads_of_many_sizes_reuse_one_pinned_block():
    values, pool = np.ones(4 << 20, np.uint8), memory.pool("pinned")
    gc.collect()
    pool.trim()
    before = pool.statistics()
    for size in range((2 << 20) + 1, 4 << 20, 100_000):
        assert memory.upload_async(values[:size]).wait().download().all()
    after = pool.statistics()
    assert after.used + after.cached - before.used - before.cached <= 2 * values.nbytes


@gpu
def test_an_upload_needs_no_room_in_the_pinned_pool(stall, noise):
    values, stream, pool = noise(1 << 20), memory.Stream(), memory.pool("pinned")
    pool.limit = 0
    try:
        stall(stream, 1)
        transfer = memory.upload_async(values, stream=stream)
        assert not stream.done()
        target = transfer.wait()
    finally:
        pool.limit = None
    assert np.array_equal(target.download(), values)


@gpu
@pytest.mark.usefixtures("either_way")
def test_a_source_that_refers_to_its_transfer_is_freed(eventually):
    class Frame(np.ndarray):
        pass

    frame = np.ones(100_000).view(Frame)
    frame.transfer = memory.upload_async(frame)
    alive = weakref.ref(frame)
    del frame
    assert eventually(lambda: alive() is None)


@gpu
def test_a_polled_transfer_and_a_closed_pin_let_go(eventually):
    arena, ones = memory.Arena(8192, kind="host"), memory.upload(np.ones(1024))
    with arena.scope():
        piece = arena.empty(1024, float)
        transfers = [memory.copy_async(ones, piece), memory.upload_async(piece)]
        with memory.Pin(piece) as pin:
            pin.upload().wait()
    assert eventually(lambda: all(transfer.done() for transfer in transfers))
    assert arena.used == 0


@gpu
def test_dropped_uploads_and_polled_downloads_wait_for_no_kernel(eventually):
    cupy = pytest.importorskip("cupy")
    values, out, stream = np.ones(1 << 20), np.zeros(1 << 20), memory.Stream()
    busy, square = cupy.cuda.Stream(non_blocking=True), cupy.ones((16384, 16384))
    with busy:
        product = square @ square
        busy.synchronize()
        for _ in range(8):
            cupy.matmul(square, square, out=product)
    downloads = []
    for _ in range(3):
        downloads.append(memory.upload_async(values, stream=stream).target.download_async(out))
        assert eventually(downloads[-1].done)
        time.sleep(0.01)
    assert not busy.done and out.all()
    busy.synchronize()

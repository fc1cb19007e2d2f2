import gc
import os
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from planish import memory
from planish.memory.interop import dlpack

gpu = pytest.mark.gpu


@pytest.fixture(params=["cupy", "torch", "jax", "numba"])
def library(request):
    """How another library makes a device array, views ours, gives its address and reads it back."""
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        calls = cupy.asarray, cupy.asarray, lambda a: a.data.ptr, cupy.asnumpy
    elif request.param == "torch":
        torch = pytest.importorskip("torch")
        calls = (
            lambda a: torch.tensor(a).cuda(),
            torch.from_dlpack,
            lambda a: a.data_ptr(),
            lambda a: a.cpu().numpy(),
        )
    elif request.param == "jax":
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jax = pytest.importorskip("jax")
        calls = jax.device_put, jax.dlpack.from_dlpack, lambda a: a.unsafe_buffer_pointer(), np.asarray
    else:
        cuda = pytest.importorskip("numba.cuda")
        calls = cuda.to_device, cuda.as_cuda_array, interface_address, lambda a: a.copy_to_host()
    return SimpleNamespace(
        name=request.param, **dict(zip(("make", "view", "address", "read"), calls, strict=True))
    )


def interface_address(array):
    return array.__cuda_array_interface__["data"][0]


def test_numpy_arrays_are_viewed_in_place_and_kept_alive():
    values = np.arange(12).reshape(3, 4).copy()
    alive, view = weakref.ref(values), memory.asarray(values[::-1, 1::2])
    view.fill(-1)
    assert (view.kind, view.strides, view.device) == ("host", (-32, 16), None)
    assert values[0].tolist() == [0, -1, 2, -1]
    del values
    assert alive() is not None
    view.close()
    assert alive() is None


@pytest.mark.parametrize("host_kind", ["host", pytest.param("pinned", marks=gpu)])
@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_numpy_views_ours_and_outlives_close(host_kind, export):
    with memory.Buffer.from_host(np.arange(1 << 20), kind=host_kind) as buffer, buffer.view(int) as array:
        view = export(array[::2])
        assert view.ctypes.data == array.address and not np.shares_memory(np.array(array), view)
        buffer.resize(8)
    memory.upload(np.zeros(1 << 20, int), host_kind)
    assert_array_equal(view, np.arange(0, 1 << 20, 2))


def test_read_only_memory_stays_read_only():
    for source in (b"abcd", np.broadcast_to(np.uint8(1), 4)):
        array = memory.asarray(source)
        assert array.readonly and array[1:].readonly and not np.asarray(array).flags.writeable
        with pytest.raises(ValueError, match="read-only"):
            array.fill(0)


@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "c8"])
def test_a_capsule_is_described_as_it_was_made(dtype, version):
    values = np.zeros((4, 6), dtype)[1:, ::-2]
    region, found, readonly = dlpack.describe(values.__dlpack__(max_version=version))
    assert region == (values.ctypes.data, values.shape, values.strides, values.itemsize)
    assert found == dtype and not readonly


@gpu
def test_numpy_is_not_given_device_memory():
    with pytest.raises(TypeError, match="download"):
        np.asarray(memory.upload([1]))
    assert np.from_dlpack(memory.upload([1]), device="cpu").tolist() == [1]


@gpu
@pytest.mark.parametrize("shape", [(30, 5), (), (0, 3)])
def test_their_arrays_are_viewed_in_place(library, shape):
    values = np.random.default_rng(0).random(shape).astype("f4")
    theirs = library.make(values)
    view = memory.asarray(theirs, stream=memory.Stream())
    assert (view.kind, view.device, view.readonly) == ("device", 0, library.name == "jax")
    assert not values.size or view.address == library.address(theirs)
    del theirs
    library.make(np.zeros_like(values))
    assert_array_equal(view.download().reshape(shape), values, strict=True)


@gpu
def test_their_view_of_ours_waits_for_our_stream_and_outlives_close(library, stall):
    library.read(library.view(memory.upload(np.zeros((30, 5), "f4"))))
    array = memory.upload(np.zeros((30, 5), "f4"), stream=memory.Stream())
    stall(array.stream)
    array.fill(4)
    theirs = library.view(array)
    assert library.address(theirs) == array.address
    array.close()
    memory.empty((30, 5), "f4", stream=array.stream).fill(5)
    del array
    assert (library.read(theirs) == 4).all()


@gpu
def test_their_view_holds_an_arenas_range_and_then_lets_go(library, eventually):
    arena = memory.Arena(1024)
    with arena.scope():
        theirs = library.view(arena.empty(8, "f4"))
    assert arena.used == 256
    del theirs
    gc.collect()
    assert eventually(lambda: arena.used == 0)


@gpu
@pytest.mark.parametrize("protocol", ["asarray", "from_dlpack"])
def test_a_free_follows_the_consumers_queued_work(protocol, stall):
    cupy = pytest.importorskip("cupy")
    array, result = memory.upload(np.ones(1000)), cupy.empty(1000)
    with cupy.cuda.Stream(non_blocking=True) as side:
        theirs = getattr(cupy, protocol)(array)
        stall(memory.as_stream(side))
        result[...] = theirs
        del theirs, array
        memory.empty(1000, float).fill(2)
        assert (result.get() == 1).all()


@gpu
def test_cupy_strides_and_side_streams(stall, noise):
    cupy = pytest.importorskip("cupy")
    values = noise((50, 60))
    source, theirs = cupy.asarray(values), cupy.zeros((50, 60), "u4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        stall(memory.as_stream(side))
        theirs[...] = source
        assert_array_equal(memory.asarray(theirs[::-1, 3::2].T).download(), values[::-1, 3::2].T)
        spread = memory.asarray(cupy.broadcast_to(theirs[:, :1], (40, 50, 60)))
        assert_array_equal(spread.copy().download(), np.broadcast_to(values[:, :1], spread.shape))
        assert_array_equal(cupy.asarray(memory.upload(values)[::-1, 1::2]).get(), values[::-1, 1::2])


@gpu
def test_torch_side_streams_in_both_directions(stall):
    torch = pytest.importorskip("torch")
    ours = memory.upload(np.zeros((40, 3), "f4"))
    with torch.cuda.stream(side := torch.cuda.Stream()):
        theirs = torch.zeros(3, 40, device="cuda").T
        stall(memory.as_stream(side))
        theirs.fill_(1)
        memory.copy(theirs, ours)
        assert (ours.download() == 1).all()
        stall(ours.stream)
        ours.fill(2)
        memory.copy(ours, theirs)
        assert (theirs.cpu() == 2).all()
        stall(ours.stream)
        ours.fill(3)
        assert (torch.as_tensor(ours, device="cuda").cpu() == 3).all()
        with pytest.raises(TypeError, match="bfloat16"):
            memory.asarray(theirs.bfloat16())
    pinned = torch.arange(100_000).pin_memory()
    assert_array_equal(memory.upload(pinned).download(), np.arange(100_000))


@gpu
def test_their_memory_is_held_until_our_queued_work_is_over(stall):
    torch = pytest.importorskip("torch")
    stream = memory.Stream()
    torch.full((1000,), 2.0, device="cuda")
    view = memory.asarray(torch.ones(1000, device="cuda"), stream=stream)
    stall(stream)
    result = view.copy()
    del view
    torch.full((1000,), 2.0, device="cuda")
    assert (result.download() == 1).all()


@gpu
def test_structured_items_cross_the_cuda_array_interface(noise):
    values = noise(5, np.dtype("u1,i8", align=True))
    array = memory.upload(values)
    foreign = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    assert_array_equal(memory.asarray(foreign).download(), values, strict=True)
    with pytest.raises(BufferError, match="misaligned"):
        memory.Buffer(9).view("f8", offset=1).__dlpack__()

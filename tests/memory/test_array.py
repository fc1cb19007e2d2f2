import copy
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from planish import memory

RECORD = np.dtype([("id", "u1"), ("position", "f8", 3), ("name", "S3")], align=True)
DTYPES = ["?", "i1", "u2", ">i4", "f2", "f8", "c16", "g", "M8[s]", "m8[ns]", "S3", "U5", "V7", RECORD]
KEYS = [
    1,
    -1,
    (2, 3, 4),
    np.s_[1:3],
    np.s_[3:1],
    np.s_[::-1],
    np.s_[:, ::2, -1::-3],
    np.s_[..., 2],
    np.s_[None, 1, ..., None],
    np.s_[-99:99, 7:],
    np.int64(2),
    (),
]


@pytest.mark.parametrize("shape", [5, (), (0,), (3, 0, 2), [2, 3], (np.int32(2), 7), np.int64(4)])
def test_empty_has_the_fields_that_numpy_would(kind, shape):
    array, model = memory.empty(shape, "f4", kind=kind), np.empty(shape, "f4")
    for name in ("shape", "dtype", "nbytes", "size", "ndim", "itemsize"):
        assert getattr(array, name) == getattr(model, name)
    assert (array.kind, array.device) == (kind, None if kind == "host" else 0)
    assert array.contiguous and not array.readonly and array.address % 64 == 0
    assert array.download().shape == model.shape


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_plain_dtype_comes_back(kind, dtype, noise):
    values = noise((5, 3), dtype)
    back = memory.upload(values, kind).download()
    assert back.dtype == values.dtype and back.tobytes() == values.tobytes()


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_views_what_numpy_would(kind, key, noise):
    model = noise((4, 5, 6))
    array = memory.upload(model, kind)
    view = array[key]
    assert_array_equal(view.download(), model[key], strict=True)
    assert view.contiguous == np.asarray(model[key]).flags.c_contiguous
    view.fill(9)
    model[key] = 9
    assert_array_equal(array.download(), model)


@pytest.mark.parametrize(
    ("key", "error"),
    [(4, IndexError), ((0, -6), IndexError), ((0, 0, 0), IndexError), ([0], TypeError), (True, TypeError)],
)
def test_a_bad_index_is_refused(kind, key, error):
    with pytest.raises(error):
        memory.empty((4, 5), "u1", kind=kind)[key]


def test_reshape_view_and_transpose(kind, noise):
    model = noise((4, 6))
    array = memory.upload(model, kind)
    assert_array_equal(array.reshape(2, -1, 3).download(), model.reshape(2, -1, 3))
    assert_array_equal(array.view("u8").download(), model.view("u8"))
    assert_array_equal(array[::2, 1:3].view("u1").download(), model[::2, 1:3].view("u1"))
    assert_array_equal(array.T.download(), model.T)
    assert array.T.copy().contiguous and len(array.T) == 6
    for bad in (lambda: array.reshape(5), lambda: array.T.reshape(-1), lambda: array[:, :3].view("u8")):
        with pytest.raises(ValueError):
            bad()


@pytest.mark.parametrize("count", [1, 1000, 150_001])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("u1", 7),
        ("i2", 258),
        ("i8", -1),
        ("f4", 1.5),
        ("f8", np.inf),
        ("c16", 1 - 2j),
        (RECORD, (1, 2.5, "ab")),
    ],
)
def test_fill_sets_its_range_and_no_more(kind, dtype, value, count):
    model = np.zeros(count + 2, dtype)
    array = memory.upload(model, kind)
    array[1:-1].fill(value)
    model[1:-1] = value
    assert_array_equal(array.download(), model)


def test_fill_refuses_a_value_that_does_not_fit(kind):
    array = memory.upload(np.ones(3, "u1"), kind)
    with pytest.raises(ValueError, match="300 does not fit"):
        array.fill(300)
    assert array.download().tolist() == [1, 1, 1]


def test_a_closed_array_refuses_use_and_its_views_live_on(kind):
    with memory.upload(np.arange(6), kind) as array:
        view = array[2:]
    array.close()
    assert array.closed and array.address == 0
    uses = [
        array.download,
        array.copy,
        array.__dlpack__,
        lambda: array[1:],
        lambda: array.fill(0),
        lambda: memory.copy(np.arange(6), array),
        lambda: memory.download_many([array]),
    ]
    for use in uses:
        with pytest.raises(ValueError, match="closed"):
            use()
    assert view.download().tolist() == [2, 3, 4, 5]


def test_bad_arguments_are_named(kind):
    for dtype in (object, [("a", object)], np.dtypes.StringDType(), "S0", "(2,)f4"):
        with pytest.raises(TypeError, match="dtype"):
            memory.empty(3, dtype, kind=kind)
    with pytest.raises(TypeError, match="objects"):
        memory.upload(np.array([None]), kind)
    with pytest.raises(TypeError, match="mask"):
        memory.upload(np.ma.array([1, 2], mask=[0, 1]), kind)
    with pytest.raises(ValueError, match="negative"):
        memory.empty((-2, -3), "u1", kind=kind)
    with pytest.raises(TypeError, match="shape"):
        memory.empty(2.5, "u1", kind=kind)
    with pytest.raises(ValueError, match="'gpu'"):
        memory.empty(1, "u1", kind="gpu")


def test_an_array_cannot_be_duplicated_behind_its_back(kind):
    for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match="download"):
            duplicate(memory.empty(3, "u1", kind=kind))


def test_pitched_rows_are_aligned(kind):
    array = memory.empty_pitched((5, 130), "f4", kind=kind)
    assert array.shape == (5, 130) and array.strides == (1024, 4) and array.address % 512 == 0
    assert memory.empty_pitched((5, 3), "f4", pitch=96, alignment=32, kind=kind).strides == (96, 4)
    for options in ({"pitch": 8, "alignment": 8}, {"pitch": 520}, {"alignment": 0}, {"alignment": 24}):
        with pytest.raises(ValueError, match=r"pitch|alignment"):
            memory.empty_pitched((5, 3), "f4", kind=kind, **options)


def test_a_rectangle_is_copied_between_any_pitches(kind, other_kind, noise):
    values, model = noise((9, 40)), noise((7, 300))
    source = memory.empty_pitched(values.shape, "u4", kind=kind)
    target = memory.empty_pitched(model.shape, "u4", kind=other_kind)
    memory.copy(values, source)
    memory.copy(model, target)
    memory.copy(source[2:6, 1:34], target[3:7, 100:133])
    model[3:7, 100:133] = values[2:6, 1:34]
    assert_array_equal(target.download(), model)


def test_wrap_views_an_address_and_holds_its_owner(kind, eventually):
    owner = memory.upload(np.arange(8), kind)
    wrapped = memory.wrap(owner.address, 4, int, strides=(16,), kind=kind, owner=owner)
    memory.wrap(owner.address, 8, int, kind=kind).close()
    alive = weakref.ref(owner)
    del owner
    assert wrapped.download().tolist() == [0, 2, 4, 6] and alive()
    wrapped.close()
    assert eventually(lambda: alive() is None)
    with pytest.raises(ValueError, match="null"):
        memory.wrap(0, 4, int, kind=kind)


@pytest.mark.parametrize(
    ("dtype", "value"), [("u1", 7), ("u2", 258), ("f4", 1.5), ("f8", 0), ("f8", 0.1), ("S3", b"abc")]
)
@pytest.mark.parametrize(
    "key",
    [np.s_[..., 3], np.s_[::2, 1:, 2:-1], np.s_[::-3, ::5, ::2], np.s_[4, ::-1], np.s_[2, 3, ::-1]],
    ids=str,
)
def test_a_strided_fill_sets_its_items_and_no_more(kind, dtype, value, key):
    model = np.ones((21, 37, 19), dtype)
    array = memory.upload(model, kind)
    array[key].fill(value)
    model[key] = value
    assert_array_equal(array.download(), model)


def test_a_field_named_mask_is_no_mask(kind):
    records = np.rec.fromrecords([(1, 2.0)], names="mask,value")
    assert memory.upload(records, kind).download().tolist() == [(1, 2.0)]
    with pytest.raises(TypeError, match="mask"):
        memory.upload(np.ma.array(np.asarray(records), mask=[(0, 1)]), kind)


def test_a_numpy_scalar_is_no_target(kind):
    array = memory.upload(np.float32(2), kind)
    with pytest.raises(ValueError, match="read-only"):
        memory.copy(array, np.float32(0))

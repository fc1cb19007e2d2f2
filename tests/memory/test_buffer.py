import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from planish import memory


def test_a_buffer_starts_empty_and_can_be_allocated_again(kind):
    buffer = memory.Buffer(kind=kind)
    assert (buffer.address, buffer.nbytes, buffer.kind) == (0, 0, kind)
    for nbytes in (100, 7):
        buffer.allocate(nbytes)
        assert buffer.address and buffer.nbytes == nbytes
        with pytest.raises(ValueError, match="already holds"):
            buffer.allocate(5)
        buffer.reset()
        buffer.reset()
        assert (buffer.address, buffer.nbytes) == (0, 0)
    with pytest.raises(AttributeError):
        buffer.address = 8


def test_a_buffer_is_allocated_from_host_data(kind, noise):
    values = noise((3, 5), "f8").T
    assert memory.Buffer.from_host(values, kind=kind).read().tobytes() == values.tobytes()
    buffer = memory.Buffer.from_host(b"", kind=kind)
    buffer.write(b"")
    assert buffer.read().size == 0
    buffer.allocate_from(b"abc")
    with pytest.raises(ValueError, match="already holds"):
        buffer.allocate_from(b"de")
    assert buffer.read().tobytes() == b"abc"


def test_resize_keeps_the_contents_unless_told_otherwise(kind):
    buffer = memory.Buffer.from_host(b"abcdef", kind=kind)
    address = buffer.address
    buffer.resize(6)
    assert buffer.address == address
    buffer.resize(5000)
    assert buffer.nbytes == 5000 and buffer.read(0, 6).tobytes() == b"abcdef"
    buffer.resize(2)
    assert buffer.read().tobytes() == b"ab"
    buffer.resize(9, keep=False)
    assert buffer.nbytes == 9


@pytest.mark.parametrize("keep", [True, False])
def test_a_failed_resize_changes_nothing(kind, keep):
    buffer = memory.Buffer.from_host(b"abc", kind=kind)
    with pytest.raises(MemoryError):
        buffer.resize(1 << 50, keep=keep)
    assert buffer.read().tobytes() == b"abc"


def test_write_and_read_at_byte_offsets(kind):
    buffer = memory.Buffer.from_host(bytes(30), kind=kind)
    buffer.write(np.array([1.5, 2.5]), 3)
    buffer.write(b"xy", offset=28)
    assert buffer.read().tobytes() == bytes(3) + np.array([1.5, 2.5]).tobytes() + bytes(9) + b"xy"
    out = np.zeros(4)
    buffer.read(3, out=out[::2])
    assert out.tolist() == [1.5, 0, 2.5, 0]


def test_async_write_copy_and_read(kind, noise):
    values, out = noise(50, "u8"), np.zeros(50, "u8")
    first, second = memory.Buffer(500, kind=kind), memory.Buffer(500, kind=kind)
    first.write_async(values, 5)
    first.copy_to_async(second, 400, source_offset=5, target_offset=99)
    assert second.read_async(99, out=out).wait() is out
    assert_array_equal(out, values)
    assert second.read_async(99, 400).wait().tobytes() == values.tobytes()


def test_copy_at_byte_offsets_between_any_kinds(kind, other_kind):
    source = memory.Buffer.from_host(b"abcdef", kind=kind)
    target = memory.Buffer.from_host(b"........", kind=other_kind)
    source.copy_to(target, 0)
    source.copy_to(target, 3, source_offset=1, target_offset=4)
    assert target.read().tobytes() == b"....bcd."
    source.copy_to(source, 4, target_offset=2)
    source.copy_to(target)
    assert target.read().tobytes() == b"ababcdd."


def test_a_range_out_of_bounds_is_refused(kind):
    buffer = memory.Buffer.from_host(b"abcd", kind=kind)
    attempts = [
        lambda: buffer.write(b"xyz", 2),
        lambda: buffer.write(b"x", -1),
        lambda: buffer.write_async(np.zeros(1)),
        lambda: buffer.read(5),
        lambda: buffer.read(1, 4),
        lambda: buffer.read(0, 2, out=bytearray(3)),
        lambda: buffer.copy_to(buffer, target_offset=1),
        lambda: buffer.view("u4", 2),
        lambda: buffer.resize(-1),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match=r"bytes|negative"):
            attempt()
    assert buffer.read().tobytes() == b"abcd"


def test_a_view_holds_whole_items_of_any_type(kind):
    buffer = memory.Buffer.from_host(np.arange(7, dtype="u2"), kind=kind)
    assert buffer.view("u4").shape == (3,) and buffer.view().shape == (14,)
    assert buffer.view("u2", (2, 2), offset=4).download().tolist() == [[2, 3], [4, 5]]


def test_aliases_and_views_share_the_memory_and_outlive_the_buffer(kind):
    with memory.Buffer.from_host(b"abcd", kind=kind) as buffer:
        alias, twin, view = buffer.share(), copy.copy(buffer), buffer.view()
        assert alias.address == twin.address == view.address == buffer.address
        alias.write(b"x")
    buffer.close()
    alias.resize(100)
    twin.reset()
    memory.Buffer.from_host(b"????", kind=kind)
    assert view.download().tobytes() == b"xbcd"
    assert buffer.closed and (buffer.address, buffer.nbytes) == (0, 0)
    for use in (buffer.read, buffer.view, buffer.share, buffer.reset, lambda: buffer.allocate(1)):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_move_carries_the_contents_to_another_kind(kind, other_kind):
    buffer = memory.Buffer.from_host(b"abcd", kind=kind)
    buffer.move(other_kind)
    assert buffer.kind == other_kind and buffer.read().tobytes() == b"abcd"

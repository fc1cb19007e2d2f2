"""Copies and fills of any layout. The stream's context must be current.

They are queued as the driver's 1D and 2D operations, which are slow for narrow rows. Within a device, a
kernel takes over for those.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from planish.memory.allocation.blocks import Block
from planish.memory.allocation.layout import LAYOUTS, Region, Shape, overlap
from planish.memory.allocation.pools import allocate
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream
from planish.memory.transfer import launching

MAX_PITCH = 2**31 - 1  # CU_DEVICE_ATTRIBUTE_MAX_PITCH
SHORT_AXIS = 16  # up to here one call to each index beats a second pass over the data
WIDE_ROW = 512  # bytes; the driver's copies of narrower rows use neither the link nor the memory well
MANY_ROWS = 1 << 12  # with fewer, the driver is too quick for the kernel to be worth loading
SEED_ITEMS = 1 << 16  # a fill sets this many items word by word, and then doubles them


class Axis(NamedTuple):
    length: int
    source: int  # the two strides
    target: int


class Plan(NamedTuple):
    """A copy of `width` bytes at every combination of indices. Target strides are positive, and fall."""

    source: int
    target: int
    axes: tuple[Axis, ...]
    width: int


def plan(source: Region, target: Region) -> Plan:
    """The copy with as few axes, and as wide rows, as the two layouts allow."""
    start, end, axes, width = _plan_from_zero(target.shape, source.strides, target.strides, target.itemsize)
    return Plan(source.address + start, target.address + end, axes, width)


@lru_cache(LAYOUTS)
def _plan_from_zero(shape: Shape, steps: Shape, strides: Shape, width: int) -> Plan:
    start, end, axes = 0, 0, []
    for length, step, stride in zip(shape, steps, strides, strict=True):
        if length > 1 and stride < 0:
            start, end = start + (length - 1) * step, end + (length - 1) * stride
            axes.append(Axis(length, -step, -stride))
        elif length > 1:
            axes.append(Axis(length, step, stride))
    merged: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: axis.target):
        inner = merged[-1] if merged else None
        if not inner and axis.source == axis.target == width:
            width *= axis.length
        elif inner and axis[1:] == (inner.length * inner.source, inner.length * inner.target):
            merged[-1] = inner._replace(length=inner.length * axis.length)
        else:
            merged.append(axis)
    return Plan(start, end, tuple(merged[::-1]), width)


def copy_on_device(source: Region, target: Region, stream: Stream) -> None:
    """Queue a copy that is right even if the two regions overlap."""
    if overlap(source, target):
        block = _scratch(source.nbytes, stream)
        between = source.packed_at(block.address)
        enqueue_on_device(plan(source, between), stream)
        source = between
    enqueue_on_device(plan(source, target), stream)


def enqueue_on_device(copy: Plan, stream: Stream) -> None:
    """Queue a copy between regions of one device that do not overlap."""
    if not _suits_kernel(copy, stream):
        return enqueue(copy, stream)
    size = _word_size(copy, copy.width)
    _launch(copy, size, size, b"", stream)


def _suits_kernel(copy: Plan, stream: Stream) -> bool:
    rows = _rows_for_kernel(copy.axes, copy.width)
    return rows > 1 and launching.is_ready(stream, worth_loading=rows >= MANY_ROWS)


@lru_cache(LAYOUTS)
def _rows_for_kernel(axes: tuple[Axis, ...], width: int) -> int:
    """0 where the driver does as well."""
    if width >= WIDE_ROW and count_calls(Plan(0, 0, axes, width)) <= SHORT_AXIS:
        return 0
    return math.prod(axis.length for axis in axes)


def _word_size(copy: Plan, nbytes: int) -> int:
    size = math.gcd(launching.LARGEST_WORD, nbytes, copy.source, copy.target)
    for _, step, stride in copy.axes:
        size = math.gcd(size, step, stride)
    return size


def _launch(copy: Plan, size: int, gap: int, word: bytes, stream: Stream) -> None:
    """Copy words of this size, or write `word` if there is one, every `gap` bytes along the rows."""
    inner, outer = _divided(copy.axes, copy.width, gap)
    for source, target in _starts(copy, outer) if outer else [copy[:2]]:
        launching.launch(size, word or source, target, inner, stream)


@lru_cache(LAYOUTS)
def _divided(axes: tuple[Axis, ...], width: int, gap: int) -> tuple[tuple[Axis, ...], tuple[Axis, ...]]:
    """The longest few axes, which one launch takes, and the others."""
    inner = [axis for axis in (Axis(width // gap, gap, gap), *axes[::-1]) if axis.length > 1]
    outer = sorted(inner)[: max(len(inner) - launching.AXES, 0)]
    for axis in outer:
        inner.remove(axis)
    return tuple(inner), tuple(outer)


def _scratch(nbytes: int, stream: Stream) -> Block:
    # A graph would go on writing to the block after it has become someone else's.
    if stream.capturing():
        raise RuntimeError(
            "a copy that overlaps or runs backwards cannot be captured in a CUDA graph; "
            "go through an array of your own, or copy outside the capture"
        )
    return allocate(nbytes, "device", stream)


def enqueue(copy: Plan, stream: Stream) -> None:
    """Queue a copy between device or pinned regions that do not overlap."""
    for place, axis in enumerate(copy.axes):
        if axis.length > SHORT_AXIS and axis.source <= 0:
            rest = copy._replace(axes=copy.axes[:place] + copy.axes[place + 1 :])
            if axis.source == 0:
                enqueue(rest, stream)
                return _repeat(rest, axis, 1, stream)
            if axis.length**2 > count_calls(rest) * SHORT_AXIS**2 and _rows(rest).length < axis.length:
                return _reverse(rest, axis, stream)
    _by_rows(copy, stream)


def _rows(copy: Plan) -> Axis:
    """The longest axis that one 2D copy can take as its rows."""
    fit = [axis for axis in copy.axes if copy.width <= min(axis[1:]) and max(axis[1:]) <= MAX_PITCH]
    return max(fit, default=Axis(1, copy.width, copy.width))


def count_calls(copy: Plan) -> int:
    """How many of the driver's copies it takes, row by row."""
    return math.prod(axis.length for axis in copy.axes) // _rows(copy).length


def _by_rows(copy: Plan, stream: Stream) -> None:
    rows = _rows(copy)
    outer = list(copy.axes)
    if rows.length == 1:
        for source, target in _starts(copy, outer):
            check(cu.cuMemcpyAsync(target, source, copy.width, stream.raw))
        return
    outer.remove(rows)
    # Within a device the 2D call may refuse a pitch that the driver has not chosen. The 3D call takes any.
    request = cu.CUDA_MEMCPY3D()
    request.srcMemoryType = request.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    request.Height, request.srcPitch, request.dstPitch = rows
    request.WidthInBytes, request.Depth = copy.width, 1
    for request.srcDevice, request.dstDevice in _starts(copy, outer):
        check(cu.cuMemcpy3DAsync(request, stream.raw))


def _starts(copy: Plan, axes: Sequence[Axis]) -> Iterator[tuple[int, int]]:
    for index in itertools.product(*(range(axis.length) for axis in axes)):
        yield (
            copy.source + sum(i * axis.source for i, axis in zip(index, axes, strict=True)),
            copy.target + sum(i * axis.target for i, axis in zip(index, axes, strict=True)),
        )


def _simplified(source: int, target: int, axes: list[Axis], width: int) -> Plan:
    shape, steps, strides = zip(*axes, strict=True)
    return plan(Region(source, shape, steps, width), Region(target, shape, strides, width))


def _repeat(rest: Plan, axis: Axis, ready: int, stream: Stream) -> None:
    """Spread the first `ready` slices of the target along `axis`, doubling them each time."""
    within = [Axis(other.length, other.target, other.target) for other in rest.axes]
    while ready < axis.length:
        count = min(ready, axis.length - ready)
        axes = [Axis(count, axis.target, axis.target), *within]
        _by_rows(_simplified(rest.target, rest.target + ready * axis.target, axes, rest.width), stream)
        ready += count


def _reverse(rest: Plan, axis: Axis, stream: Stream) -> None:
    """Copy along an axis that the source walks backwards, in about 2√n calls instead of n.

    The driver has no negative pitch. So reverse the order of √n groups, and then each group.
    """
    size = math.isqrt(axis.length)
    groups, left = divmod(axis.length, size)
    shape = (groups, size, *(other.length for other in rest.axes))
    steps = (size * axis.source, -axis.source, *(other.source for other in rest.axes))
    source = Region(rest.source + (size - 1) * axis.source, shape, steps, rest.width)
    block = _scratch(source.nbytes, stream)
    between = source.packed_at(block.address)
    enqueue(plan(source, between), stream)
    strides = (size * axis.target, -axis.target, *(other.target for other in rest.axes))
    enqueue(plan(between, Region(rest.target + (size - 1) * axis.target, shape, strides, rest.width)), stream)
    if left:
        done = groups * size
        start, end = rest.source + done * axis.source, rest.target + done * axis.target
        enqueue(_simplified(start, end, [axis._replace(length=left), *rest.axes], rest.width), stream)


def fill_packed(address: int, count: int, item: bytes, stream: Stream) -> None:
    """Queue the writing of `count` copies of `item`."""
    size = len(item)
    word = 4 if size % 4 == 0 and address % 4 == 0 else 1
    words = [int.from_bytes(item[start : start + word], "little") for start in range(0, size, word)]
    if item == item[:1] * size:
        check(cu.cuMemsetD8Async(address, item[0], count * size, stream.raw))
    elif len(set(words)) == 1:
        check(cu.cuMemsetD32Async(address, words[0], count * len(words), stream.raw))
    else:
        seeds = min(count, SEED_ITEMS)
        set_column = cu.cuMemsetD2D32Async if word == 4 else cu.cuMemsetD2D8Async
        for place, value in enumerate(words):
            check(set_column(address + place * word, size, value, 1, seeds, stream.raw), "cuMemsetD2DAsync")
        _repeat(Plan(address, address, (), size), Axis(count, 0, size), seeds, stream)


def fill(target: Region, item: bytes, stream: Stream) -> None:
    """Queue the writing of `item` to every place of a region with any strides. It needs no scratch."""
    layout = plan(target, target)
    size = _word_size(layout, len(item))
    if len(item) <= SHORT_AXIS * size and _suits_kernel(layout, stream):
        for start in range(0, len(item), size):
            part = Plan(0, layout.target + start, layout.axes, layout.width)
            _launch(part, size, len(item), item[start : start + size], stream)
        return
    rows, word = _rows(layout), item[:4]
    others = [axis for axis in layout.axes if axis is not rows]
    done = layout._replace(axes=(rows,) if rows.length > 1 else ())
    if done.axes and item == item[:1] * len(item):
        check(cu.cuMemsetD2D8Async(done.target, rows.target, item[0], done.width, rows.length, stream.raw))
    elif done.axes and item == word * (len(item) // 4) and (done.target | rows.target) % 4 == 0:
        value, words = int.from_bytes(word, "little"), done.width // 4
        check(cu.cuMemsetD2D32Async(done.target, rows.target, value, words, rows.length, stream.raw))
    else:
        fill_packed(done.target, done.width // len(item), item, stream)
        _repeat(layout._replace(axes=()), rows, 1, stream)
    for axis in others:
        _repeat(done, axis, 1, stream)
        done = done._replace(axes=(*done.axes, axis))

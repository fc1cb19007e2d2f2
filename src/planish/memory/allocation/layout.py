"""Arithmetic on shapes and strides. Nothing here touches memory. Strides count bytes."""

import math
import operator
from functools import lru_cache
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]
LAYOUTS = 256  # whose arithmetic is remembered: it takes longer than a small copy on a device


class Region(NamedTuple):
    """Where the items of an array lie."""

    address: int
    shape: Shape
    strides: Shape
    itemsize: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def span(self) -> tuple[int, int]:
        """The lowest address, and the one after the highest."""
        address, shape, strides, itemsize = self
        low, high = _span_from_zero(shape, strides, itemsize)
        return address + low, address + high

    def packed_at(self, address: int) -> "Region":
        return Region(address, self.shape, packed_strides(self.shape, self.itemsize), self.itemsize)


@lru_cache(LAYOUTS)
def _span_from_zero(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    low = sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + itemsize


def region_of(array: np.ndarray) -> Region:
    return Region(array.ctypes.data, array.shape, array.strides, array.itemsize)


def as_region(address: Any, shape: Any, dtype: np.dtype, strides: Any) -> Region:
    shape = as_shape(shape)
    strides = packed_strides(shape, dtype.itemsize) if strides is None else tuple(map(int, strides))
    if len(strides) != len(shape):
        raise ValueError(f"strides {strides} must have one entry for each axis of shape {shape}")
    region = Region(as_count("address", address), shape, strides, dtype.itemsize)
    if not address and region.nbytes:
        raise ValueError(f"address is null, but shape {shape} is not empty")
    return region


def overlap(first: Region, second: Region) -> bool:
    """Whether the spans meet. Interleaved regions may still share no byte."""
    (low, high), (other_low, other_high) = first.span(), second.span()
    return low < other_high and other_low < high


@lru_cache(LAYOUTS)
def packed_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length or 1
    return tuple(reversed(strides))


@lru_cache(LAYOUTS)
def is_packed(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether the items follow each other in C order without gaps."""
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length != 1 and stride != itemsize:
            return 0 in shape
        itemsize *= length
    return True


def as_shape(shape: Any) -> Shape:
    lengths = _integers(shape)
    if min(lengths, default=0) < 0:
        raise ValueError(f"shape must not be negative, but is {shape!r}")
    return lengths


def fit_shape(shape: Any, size: int) -> Shape:
    """`shape` for `size` items, with a length of -1 worked out."""
    lengths = _integers(shape)
    if lengths.count(-1) == 1 and (rest := -math.prod(lengths)) > 0:
        lengths = tuple(size // rest if length == -1 else length for length in lengths)
    if math.prod(lengths) != size or min(lengths, default=0) < 0:
        raise ValueError(f"shape {shape!r} does not fit the array's {size} items")
    return lengths


def _integers(shape: Any) -> Shape:
    try:
        return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)
    except TypeError:
        raise TypeError(f"shape must be an integer or a sequence of integers, not {shape!r}") from None


def as_dtype(dtype: Any) -> np.dtype:
    """`dtype`, provided that its values are plain bytes."""
    dtype = np.dtype(dtype)
    if dtype.hasobject:
        raise TypeError(f"dtype {dtype} holds Python objects, not plain bytes; convert it with astype")
    if dtype.subdtype or not dtype.itemsize:
        raise TypeError(f"dtype {dtype} is not one item of fixed size; give a width, and axes in the shape")
    return dtype


def as_count(name: str, value: Any) -> int:
    """`value` as a number of bytes or items."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")
    return operator.index(value)


def select(shape: Shape, strides: Shape, key: Any) -> tuple[int, Shape, Shape]:
    """The offset, shape and strides that NumPy's basic indexing with `key` gives."""
    parts = key if isinstance(key, tuple) else (key,)
    kinds = list(map(type, parts))
    ellipses = kinds.count(EllipsisType)
    spare = len(shape) - len(parts) + ellipses + kinds.count(NoneType)
    if spare < 0 or ellipses > 1:
        raise IndexError(f"index {key!r} has too many parts for shape {shape}")
    offset = axis = 0
    lengths: Shape = ()
    steps: Shape = ()
    for part in parts:
        if part is None:
            lengths, steps = (*lengths, 1), (*steps, 0)
        elif part is ...:
            lengths, steps = lengths + shape[axis : axis + spare], steps + strides[axis : axis + spare]
            axis += spare
        elif isinstance(part, slice):
            chosen, stride = range(shape[axis])[part], strides[axis]
            offset += chosen.start * stride if chosen else 0
            lengths += (len(chosen),)
            steps += (stride * chosen.step if len(chosen) > 1 else stride,)
            axis += 1
        elif isinstance(part, (int, np.integer)) and not isinstance(part, bool):
            if not -(length := shape[axis]) <= part < length:
                raise IndexError(f"index {part} is out of bounds for an axis of length {length}")
            offset += int(part) % length * strides[axis]
            axis += 1
        else:
            raise TypeError(
                f"an Array is indexed by integers, slices, None and ..., not by {type(part).__name__}; "
                "view it in NumPy or CuPy for that"
            )
    return offset, lengths + shape[axis:], steps + strides[axis:]


def round_up(nbytes: int, alignment: int) -> int:
    return -(-nbytes // alignment) * alignment


def as_alignment(alignment: Any) -> int:
    alignment = as_count("alignment", alignment)
    if alignment.bit_count() != 1:
        raise ValueError(f"alignment must be a power of two, such as 256, not {alignment}")
    return alignment

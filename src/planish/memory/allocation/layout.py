"""Arithmetic on shapes and strides. Nothing here touches memory. Strides count bytes."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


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
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.itemsize

    def packed_at(self, address: int) -> "Region":
        return Region(address, self.shape, packed_strides(self.shape, self.itemsize), self.itemsize)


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


def packed_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length or 1
    return tuple(reversed(strides))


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
    spare = len(shape) - sum(part is not None and part is not ... for part in parts)
    ellipses = [place for place, part in enumerate(parts) if part is ...] or [len(parts)]
    if spare < 0 or len(ellipses) > 1:
        raise IndexError(f"index {key!r} has too many parts for shape {shape}")
    parts = (*parts[: ellipses[0]], *[slice(None)] * spare, *parts[ellipses[0] + 1 :])
    axes = iter(zip(shape, strides, strict=True))
    offset, kept = 0, []
    for part in parts:
        if part is None:
            kept.append((1, 0))
            continue
        length, stride = next(axes)
        if isinstance(part, slice):
            chosen = range(length)[part]
            offset += chosen.start * stride if chosen else 0
            kept.append((len(chosen), stride * chosen.step if len(chosen) > 1 else stride))
        elif isinstance(part, int | np.integer) and not isinstance(part, bool):
            if not -length <= part < length:
                raise IndexError(f"index {part} is out of bounds for an axis of length {length}")
            offset += int(part) % length * stride
        else:
            raise TypeError(
                f"an Array is indexed by integers, slices, None and ..., not by {type(part).__name__}; "
                "view it in NumPy or CuPy for that"
            )
    return offset, tuple(axis[0] for axis in kept), tuple(axis[1] for axis in kept)


def round_up(nbytes: int, alignment: int) -> int:
    return -(-nbytes // alignment) * alignment


def as_alignment(alignment: Any) -> int:
    alignment = as_count("alignment", alignment)
    if alignment.bit_count() != 1:
        raise ValueError(f"alignment must be a power of two, such as 256, not {alignment}")
    return alignment

"""The arrays that a working mesh keeps for its vertices or its elements, each with its own rules.

An `Attribute` is declared once, by the module that uses it. Growth, renumbering and the cavity operator
then look after it without knowing what it means.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from planish.compute import Device, Table, device_function, kernel
from planish.compute.kernel import Pointer
from planish.compute.rows import gather
from planish.memory import Array
from planish.topology.elements import ABSENT
from planish.topology.ordering import Renumbering

VERTICES, ELEMENTS = "vertices", "elements"

# What a new row holds, if it is not a number.
INHERITED = "inherited"  # the row of the parent element, or of the split edge's first end; in 32-bit words
AVERAGED = "averaged"  # the mean of the rows of the two ends; for float64 on vertices
COMPUTED = "computed"  # what the pass that makes the row writes there


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    on: str
    dtype: DTypeLike
    new: float | str  # spare rows hold a number already, so that it costs a pass nothing
    names_vertices: bool = False  # its values are vertex numbers or ABSENT, and are renumbered with them
    transient: bool = False  # it starts afresh when the mesh is renumbered

    def filled_from(self, array: Array, first: int) -> Array:
        if first < len(array) and not isinstance(self.new, str):
            (array[first:] if first else array).fill(self.new)
        return array

    def grown(self, device: Device, array: Array, room: int) -> Array:
        return self.filled_from(device.clone(array, room), len(array))

    def permuted(self, array: Array, change: Renumbering, room: int) -> Array:
        device = change.topology.device
        if self.transient:
            return self.filled_from(device.empty((room, *array.shape[1:]), self.dtype), 0)
        new_to_old = change.vertex_new_to_old if self.on == VERTICES else change.element_new_to_old
        array = gather(device, array, new_to_old, room)
        if self.names_vertices:
            numbers = array[: len(new_to_old)].reshape((-1,))
            device.run(_renumber, len(numbers), numbers, change.vertex_old_to_new)
        return self.filled_from(array, len(new_to_old))


@kernel
def _renumber(i: int, numbers: Table, old_to_new: Table) -> None:
    if numbers[i] != ABSENT:
        numbers[i] = old_to_new[numbers[i]]


class Column(NamedTuple):
    """An attribute as plain words, so that one kernel serves those of all types and shapes."""

    words: Table
    width: int


def as_column(array: Array, word: np.dtype) -> Column:
    words = array.nbytes // word.itemsize
    assert array.nbytes // len(array) % word.itemsize == 0, f"rows of {array.dtype} are not whole words"
    return Column(Pointer(array.address, word, words), words // len(array))


@device_function
def inherit(columns: tuple[Column, ...], new: int, parent: int) -> None:
    for words, width in columns:
        for k in range(width):
            words[new * width + k] = words[parent * width + k]


@device_function
def average_ends(columns: tuple[Column, ...] | None, new: int, first: int, second: int) -> None:
    if columns is not None:
        for words, width in columns:
            for k in range(width):
                words[new * width + k] = 0.5 * (words[first * width + k] + words[second * width + k])

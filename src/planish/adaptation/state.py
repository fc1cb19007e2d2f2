"""The mesh under adaptation: tables with spare rows, and the lists of work still to do."""

import math
from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.assess import Agenda, Causes, assess
from planish.adaptation.cavity.elements import Ledger
from planish.compute import Table, kernel, reduce
from planish.compute.rows import arange, scatter
from planish.domain.constraints import KEEPS_CELLS, KEEPS_WALLS
from planish.domain.input import Loaded
from planish.domain.scoring import cells_below
from planish.geometry.model import Surface
from planish.memory import Array
from planish.metric.field import Sizing, find_homes
from planish.topology.colouring import UNCOLOURED
from planish.topology.elements import is_cell

REMOVED = -2  # as the origin of a vertex
GROWTH = 1.5
ABOVE_ANY_SHAPE = 1.5  # and below `NOT_A_CELL`


class Register(NamedTuple):
    """What adaptation notes of each vertex."""

    origins: Table  # its number in the input, ABSENT if it is new, or REMOVED
    checked: Table  # see `propose_swap`
    colours: Table


@kernel
def _lock(element: int, elements: Table, held: Table, all_walls: int, locked: Table) -> None:
    row = elements[element]
    level = KEEPS_CELLS
    for vertex in row:
        if vertex >= 0:
            level = min(level, held[vertex])
    locked[element] = level >= KEEPS_CELLS if is_cell(row) else all_walls or level >= KEEPS_WALLS


@kernel
def _clear(vertex: int, agenda: Agenda) -> None:
    for asked in agenda:
        asked[vertex] = 0


@kernel
def _ask_corners(i: int, cells: Table, elements: Table, agenda: Agenda, checked: Table) -> None:
    for vertex in elements[cells[i]]:
        checked[vertex] = 0
        for asked in agenda:
            asked[vertex] = 1


class State:
    """Takes over `loaded.work`, and leaves `loaded.background` as it is."""

    def __init__(self, loaded: Loaded, sizing: Sizing | None, surface: Surface | None) -> None:
        self.loaded, self.sizing, self.work, self.device = loaded, sizing, loaded.work, loaded.device
        self.surface = surface
        work, device = self.work, self.device
        work.elements, work.pool = device.clone(work.elements), work.pool.copy()
        work.homes = find_homes(work)
        room, vertices = len(work.elements), work.vertex_count
        self.ledger = Ledger(
            device.empty(room, np.float64),
            arange(device, room),
            device.zeros(room, np.uint8),
            device.zeros(room, np.int64),
        )
        fixed = loaded.boundary == "fixed"
        device.run(_lock, work.element_count, work.elements, loaded.holds.vertices, fixed, self.ledger.locked)
        if (frozen := loaded.holds.cells) is not None:
            scatter(
                device,
                device.full(len(frozen), 1, np.uint8),
                device.borrow(frozen.astype(np.int32)),
                self.ledger.locked,
            )
        self.register = Register(
            arange(device, vertices),
            device.zeros(vertices, np.int32),
            device.full(vertices, UNCOLOURED, np.int32),
        )
        self.agenda = Agenda(*(device.zeros(vertices, np.uint8) for _ in Agenda._fields))
        self.review(Causes(math.inf, 0.0, 0.0))
        self.urgent = device.zeros(1, np.uint8)
        self.counts = {"split": 0, "collapse": 0, "swap": 0}
        self.tick = 1
        self.far_too_coarse = True  # as far as is known
        self._first_vertices = vertices
        self.tidy_elements = work.element_count

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    @ledger.setter
    def ledger(self, ledger: Ledger) -> None:
        self._ledger, self.work.anchors = ledger, ledger.origins

    def assess(self, first: int = -1, moved: Array | None = None) -> None:
        """Take note of the elements from `first` on, or else of the cells whose vertices have `moved`."""
        work, moved = self.work, self.agenda.smooth if moved is None else moved
        notes = self.ledger, self.causes, self.agenda, moved, self.register.checked
        self.device.run(assess, work.element_count - max(first, 0), first, work.tables, *notes)

    def review(self, causes: Causes) -> None:
        """Look at the whole mesh again, for these causes."""
        self.causes = causes
        self.register.checked.fill(0)
        self.assess(0)

    def focus(self, cells: Array) -> None:
        """Ask the vertices of these cells for everything, and no others for anything."""
        self.device.run(_clear, self.work.vertex_count, self.agenda)
        self.device.run(
            _ask_corners, len(cells), cells, self.work.elements, self.agenda, self.register.checked
        )

    def take_urgency(self) -> bool:
        urgent = bool(self.device.fetch(self.urgent)[0])
        self.urgent.fill(0)
        return urgent

    @property
    def live_vertices(self) -> int:
        return self._first_vertices + self.counts["split"] - self.counts["collapse"]

    def count_cells(self) -> int:
        return len(cells_below(self.work, self.shapes, ABOVE_ANY_SHAPE))

    def worst(self) -> float:
        return float(reduce(self.device, self.shapes, "min"))

    @property
    def shapes(self) -> Array:
        return self.ledger.shapes[: self.work.element_count]

    def make_room(self, vertices: int, elements: int) -> None:
        work, device = self.work, self.device
        if work.element_count + elements > len(work.elements):
            work.make_room(elements, GROWTH)
            self.ledger = Ledger(*(device.clone(table, len(work.elements)) for table in self.ledger))
        if work.vertex_count + vertices > len(work.points):
            room = int(GROWTH * (work.vertex_count + vertices))
            work.map_vertex_tables(lambda table: device.clone(table, room))
            work.pool.make_room(room)
            self.register = Register(*(device.clone(table, room) for table in self.register))
            self.agenda = Agenda(*(device.clone(table, room) for table in self.agenda))

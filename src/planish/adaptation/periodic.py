"""Periodic meshes under `adapt` and `improve`.

The passes find the periodic facets locked and their vertices pinned. Between the iterations of `adapt`
those facets are changed here instead, in the same way on all their images.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from planish.adaptation.cavity.apply import apply_plans
from planish.adaptation.mirroring import COLLAPSE, MOVE, SPLIT, SWAP, choose_orbits, measure_edges
from planish.adaptation.seams import Seam, Wishes
from planish.adaptation.state import REMOVED, State
from planish.compute import Table, kernel, select
from planish.compute.rows import gather, scatter
from planish.domain.constraints import KEEPS_WALLS, STAYS
from planish.domain.input import Loaded
from planish.domain.working import PINNED
from planish.geometry.model import Surface
from planish.memory import Array
from planish.mesh.exchange import like, on_host
from planish.mesh.periodicity import both_ways, components, find_motions, match_facets
from planish.metric.field import Sizing
from planish.smoothing import visit
from planish.topology.elements import ABSENT

# Each vertex of a periodic wall has a name that outlasts renumbering. A new one's origin is `NAMED - name`.
NAMED = REMOVED - 1
# Each change, its wishes, and its most passes in one iteration. The walls must keep ahead of the cells.
STEPS: tuple[tuple[int, Callable[[Seam], Wishes], int], ...] = (
    (COLLAPSE, Seam.collapses, 4),
    (SPLIT, Seam.splits, 4),
    (SWAP, Seam.swaps, 2),
    (MOVE, Seam.moves, 3),
)
RESTLESS = 0.02  # changes for each vertex of the walls, at which another pass or iteration is needed
ALIKE = 1e-8  # of an edge: how far the images of a vertex on a curved wall may miss one another
TASKS = {SPLIT: "split", COLLAPSE: "collapse", SWAP: "swap"}


@kernel
def _lock_seam(
    element: int, elements: Table, origins: Table, sides: Table, locked: Table, seam: Table
) -> None:
    seam[element] = elements[element][0] != ABSENT and sides[origins[element]] != ABSENT
    locked[element] |= seam[element]


class PeriodicState(State):
    def __init__(self, loaded: Loaded, sizing: Sizing | None, surface: Surface | None) -> None:
        self.device, work, first = loaded.device, loaded.work, loaded.cell_count
        self._given = on_host(loaded.mesh.periodic).astype(np.int64)
        walls = self.device.fetch(work.elements[first : work.element_count])[:, : work.dimension]
        elements = np.flatnonzero((walls[:, -1] != ABSENT) & np.isin(walls, self._given).any(axis=1))
        self._inputs = np.union1d(walls[elements], self._given)  # the vertices that have the first names
        facets, pairs = (np.searchsorted(self._inputs, rows) for rows in (walls[elements], self._given))
        points = self._read(loaded.background.points, self._inputs)
        self._motions = both_ways(find_motions(points, facets, pairs))
        self._images = np.array([m.images for m in self._motions], int).reshape(-1, len(points))
        sides, partners = match_facets(facets, self._motions)
        self._free = self._release(loaded, facets, pairs, sides, partners != ABSENT)
        super().__init__(loaded, sizing, surface)

        locked = self._read(self.ledger.locked, first + elements) != 0
        self._write(self.ledger.locked, first + elements[sides != ABSENT], 1)
        by_element = np.full(work.element_count, ABSENT, np.int8)
        by_element[first + elements] = np.where(
            (partners == ABSENT) | locked | locked[partners], ABSENT, sides
        )
        self._sides = self.device.borrow(by_element)
        self._survey()

    def _rows(self, numbers: np.ndarray) -> Array:
        return self.device.borrow(numbers.astype(np.int32).ravel())

    def _read(self, table: Array, numbers: np.ndarray) -> np.ndarray:
        return self.device.fetch(gather(self.device, table, self._rows(numbers)))

    def _write(self, table: Array, numbers: np.ndarray, values: Any) -> None:
        rows = np.broadcast_to(values, (len(numbers), *table.shape[1:])).astype(table.dtype)
        scatter(self.device, self.device.borrow(rows), self._rows(numbers), table)

    def _release(
        self, loaded: Loaded, facets: np.ndarray, pairs: np.ndarray, sides: np.ndarray, matched: np.ndarray
    ) -> np.ndarray:
        """Pairs that matching facets account for need not hold other walls. Returns which may move."""
        images = self._images[sides[matched, None], facets[matched]]
        orbits = components(len(self._inputs), facets[matched].ravel(), images.ravel())
        free = np.isin(np.arange(len(orbits)), facets[matched])
        free[pairs[orbits[pairs[:, 0]] != orbits[pairs[:, 1]]]] = False
        assert loaded.holds.without_pairs is not None
        held, own = (
            self._read(table, self._inputs) for table in (loaded.holds.vertices, loaded.holds.without_pairs)
        )
        released = free & (held <= KEEPS_WALLS)
        self._write(loaded.holds.vertices, self._inputs[released], np.maximum(own[released], STAYS))
        self._write(loaded.work.freedom, self._inputs[np.unique(facets[sides != ABSENT])], PINNED)
        return released & (own == 0)

    def _survey(self) -> None:
        """Lock the periodic facets, and copy them to the host."""
        work, device, ledger = self.work, self.device, self.ledger
        flags = device.empty(work.element_count, np.uint8)
        device.run(_lock_seam, len(flags), work.elements, ledger.origins, self._sides, ledger.locked, flags)
        elements = device.fetch(select(device, flags))
        rows = self._read(work.elements, elements)[:, : work.dimension]
        self._facet_sides = self._read(self._sides, self._read(ledger.origins, elements))
        self._vertices, facets = np.unique(rows, return_inverse=True)
        origins = self._read(self.register.origins, self._vertices)
        self._names = np.where(origins < 0, NAMED - origins, np.searchsorted(self._inputs, origins))
        self._places = np.full(len(self._free), ABSENT)
        self._places[self._names] = np.arange(len(self._names))
        facets = facets.reshape(rows.shape)
        images = self._places[self._images[self._facet_sides[:, None], self._names[facets]]]
        self._seam, self._surveyed_pool = Seam(facets, images, len(self._names)), work.pool

    def _catch_up(self) -> None:
        """The passes leave the walls alone, but tidying renumbers them, and then makes a new pool."""
        if self.work.pool is not self._surveyed_pool:
            self._survey()

    def pairs_by_motion(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each rotation, with pairs of an image and its original in working numbers. Inverses come second."""
        self._catch_up()
        found = []
        for motion, images in zip(self._motions, self._images[:, self._names], strict=True):
            known = np.flatnonzero((images != ABSENT) & (self._places[images] != ABSENT))
            found.append(
                (motion.rotation, self._vertices[np.column_stack([self._places[images[known]], known])])
            )
        return found

    def resize_walls(self) -> None:
        self._catch_up()
        before = self.counts["split"] + self.counts["collapse"]
        for change, wishes_of, passes in STEPS if len(self._names) else ():
            for _ in range(0 if change == SWAP and self.work.dimension == 2 else passes):
                if self._pass(change, wishes_of) <= (0 if change == SPLIT else RESTLESS * len(self._names)):
                    break
        if self.counts["split"] + self.counts["collapse"] - before > RESTLESS * len(self._names):
            self.urgent.fill(1)

    def _pass(self, change: int, wishes_of: Callable[[Seam], Wishes]) -> int:
        seam, device = self._seam, self.device
        ends, lengths = (
            self._vertices[np.column_stack([seam.tails, seam.heads])],
            device.empty(len(seam.tails), np.float64),
        )
        device.run(measure_edges, len(ends), self.work.tables, device.borrow(ends), lengths)
        seam.set_lengths(device.fetch(lengths))
        wishes = wishes_of(seam)
        if change in (COLLAPSE, MOVE):
            held = wishes.orbits[~self._free[self._names[seam.tails[wishes.edges]]]]
            wishes = Wishes(*(column[~np.isin(wishes.orbits, held)] for column in wishes))
        if not len(wishes.edges):
            return 0
        plans, needs = choose_orbits(self, change, wishes, ends[wishes.edges], self._sides)
        if not len(won := np.flatnonzero(needs)):
            return 0
        if change == MOVE:
            self._move(self._read(plans.vertices, won), self._read(plans.points, won))
            return len(won)
        first = self.work.vertex_count
        apply_plans(self, TASKS[change], plans, device.borrow(needs))
        if change == SPLIT:
            vertices = first + np.arange(len(won))
            self._name(wishes.edges[won], vertices)
            if self.surface:
                self._bend_alike(vertices, self._read(plans.points, won), ends[wishes.edges[won]])
        self._survey()
        return len(won)

    def _move(self, vertices: np.ndarray, points: np.ndarray) -> None:
        moved = self.device.zeros(self.work.vertex_count, np.uint8)
        self._write(self.work.points, vertices, points)
        self._write(moved, vertices, visit.MOVE)
        if self.sizing and self.sizing.varies:
            self.sizing.refresh(moved)
        self.assess(moved=moved)

    def _name(self, edges: np.ndarray, vertices: np.ndarray) -> None:
        """Enter the new vertices of these edges, with their images."""
        seam, names = self._seam, len(self._free) + np.arange(len(edges))
        self._write(self.register.origins, vertices, NAMED - names)
        self._write(self.work.freedom, vertices, PINNED)
        self._free = np.pad(self._free, (0, len(names)), constant_values=True)
        self._images = np.pad(self._images, ((0, 0), (0, len(names))), constant_values=ABSENT)
        on_edge = np.full(len(seam.tails), ABSENT)
        on_edge[edges] = on_edge[seam.reverse[edges]] = names
        split = facets, _ = np.nonzero(on_edge[seam.edges_of] != ABSENT)
        self._images[self._facet_sides[facets], on_edge[seam.edges_of[split]]] = on_edge[
            seam.images_of[split]
        ]

    def _bend_alike(self, vertices: np.ndarray, middles: np.ndarray, ends: np.ndarray) -> None:
        """The newest vertices have been brought onto curved walls. Those whose images differ go back."""
        assert self.surface is not None
        points, first = self.work.points, len(self._free) - len(vertices)
        shifts = self._read(points, vertices) - middles
        lengths = np.linalg.norm(self._read(points, ends[:, 0]) - middles, axis=1)
        sides, own = np.nonzero(self._images[:, first:] != ABSENT)
        images, rotations = (
            self._images[sides, first + own] - first,
            np.array([m.rotation for m in self._motions]),
        )
        misses = np.linalg.norm(
            np.einsum("nij,nj->ni", rotations[sides], shifts[own]) - shifts[images], axis=1
        )
        orbits = components(len(vertices), own, images)
        unlike = np.isin(orbits, orbits[own[misses > ALIKE * lengths[own]]])
        self._write(self.surface.skin.pending, vertices, 0)
        self._move(vertices[unlike], middles[unlike])

    def forget_names(self) -> None:
        """Note the pairs of the new vertices, and make those vertices as any other new ones are."""
        found = [pairs[:, :: -1 if side % 2 else 1] for side, (_, pairs) in enumerate(self.pairs_by_motion())]
        new = self._vertices[self._names >= len(self._inputs)]
        self._write(self.register.origins, new, ABSENT)
        pairs = np.unique(np.concatenate([np.empty((0, 2), int), *found]), axis=0)
        # Vertices on an axis are listed as their own images only if the caller's were.
        with_axis = (self._given[:, 0] == self._given[:, 1]).any()
        self._new_pairs = pairs[np.isin(pairs[:, 0], new) & ((pairs[:, 0] != pairs[:, 1]) | with_axis)]

    def all_pairs(self, vertices: Array, old_to_new: Array) -> Any:
        """The result's `periodic`. `vertices` holds the working number of each of its vertices."""
        kept = self._read(old_to_new, self._given).reshape(-1, 2)
        pairs = [
            kept[(kept != ABSENT).all(axis=1)],
            np.searchsorted(self.device.fetch(vertices), self._new_pairs),
        ]
        return like(self.device, np.concatenate(pairs).astype(np.int32), self.loaded.mesh.periodic)

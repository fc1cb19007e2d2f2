"""Notice the parts of a side that are too thin for the cells, whose size would come out wrong."""

from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, reduce, select
from planish.compute.primitives import Row, add_scaled, contains, dot, take, widen
from planish.compute.rows import gather, scatter
from planish.cutting.crossings import CELL_SIDES, INSIDE, LEVELS, OUTSIDE, UNCUT
from planish.cutting.interface import interface_vertices
from planish.cutting.layers.columns import IS_THIN, has_thin_rows, thin_vertices
from planish.cutting.level_set import LevelSet
from planish.cutting.tuning import CLOSER, MOST_ERROR, MOST_MISSED, MOST_PROBES, MOST_REFINEMENT, THIN
from planish.domain.working import Tables, WorkingMesh
from planish.errors import PlanishError
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Geometry, patch_of
from planish.geometry.straddling import mean_sag
from planish.numerics.simplex import determinant_gradient, size, spokes_of, spokes_to, total
from planish.numerics.vectors import norm
from planish.topology.elements import ABSENT, holds_all, is_cell, present, scramble
from planish.topology.stars import element_at, row_at, smallest_star

NAMES = {INSIDE: "inside", OUTSIDE: "outside"}


class Coating(NamedTuple):
    side: str
    error: float  # the share by which its size is wrong
    thickness: float
    sag: float  # the mean of its facets'

    @property
    def note(self) -> str:
        return f"the mesh was refined along a thin layer, whose size would have been {self.error:.0%} off"

    def closer(self, attempt: int, dimension: int) -> float:
        """How near to the level the facets of the next attempt are to be, if there is to be one."""
        deviation = CLOSER[min(attempt, len(CLOSER) - 1)] * self.thickness
        if attempt < len(CLOSER) and (self.sag / deviation) ** ((dimension - 1) / 2) < MOST_REFINEMENT:
            return deviation
        raise PlanishError(
            f"the {self.side} is a layer about {self.thickness:.1e} thick between facets that sag by "
            f"{self.sag:.1e}, so its size would be {self.error:.0%} off; adapt the mesh first with a "
            "max_deviation below that thickness, and give no min_size that forbids it"
        )


class Probes(NamedTuple):
    """For some of the elements."""

    centres: Table
    sizes: Table  # 0 unless it is a cell to be cut
    signs: Table  # that of the levels at all its corners, or 0


@kernel
def _place_probes(i: int, stride: int, mesh: Tables, levels: Table, sides: Table, probes: Probes) -> None:
    """One in each run of elements, and not the same of each, as a lattice repeats itself."""
    element = i * stride + np.int64(scramble(i) >> np.uint64(1)) % stride
    row = widen(mesh.stars.elements[element])
    probes.centres[i], probes.sizes[i], probes.signs[i] = mesh.points[0], 0.0, 0.0
    if is_cell(row) and sides[element] != UNCUT:
        corners, own = take(mesh.points, row), take(levels, row)
        probes.centres[i] = add_scaled(corners[0], total(spokes_of(corners)), 1.0 / len(row))
        probes.sizes[i], probes.signs[i] = size(spokes_of(corners)), (min(own) > 0.0) - 1.0 * (max(own) < 0.0)


def refuse_missed(work: WorkingMesh, level_set: LevelSet, min_island: float) -> None:
    """Ask a function at the centres of cells whether it has parts that pass between the vertices."""
    device, stride = work.device, -(-work.element_count // MOST_PROBES)
    count = work.element_count // stride
    columns = ((count, work.space), np.float64), (count, np.float64), (count, np.float64)
    probes = Probes(*(device.empty(*column) for column in columns))
    levels = work[LEVELS]
    if has_thin_rows(work):  # the centre of such a cell is far below the true row, which curves
        thin = thin_vertices(work)
        scatter(device, device.zeros(len(thin), np.float64), thin, levels := device.clone(levels))
    device.run(_place_probes, count, stride, work.tables, levels, work[CELL_SIDES], probes)
    centres, sizes, signs = map(device.fetch, probes)
    found = np.zeros(count)
    found[sizes > 0] = np.sign(level_set.at(centres[sizes > 0]))
    for side, sign in ((INSIDE, -1), (OUTSIDE, 1)):
        missed, whole = (found == sign) & (signs == -sign), sizes[found == sign].sum()
        if sizes[missed].sum() > max(MOST_MISSED * whole, min_island * sizes.sum()):
            place = ", ".join(f"{x:.6g}" for x in centres[missed][0])
            raise PlanishError(
                f"{sizes[missed].sum() / whole:.0%} or more of the {NAMES[side]} is too thin for the cells "
                f"and passes between their vertices, as at ({place}); give a size= below its thickness"
            )


@kernel
def _mark_curved(element: int, mesh: Tables, geometry: Geometry, marks: Table) -> None:
    row = mesh.stars.elements[element]
    facet = row[0] != ABSENT and present(row) == len(row) - 1
    marks[element] = facet and geometry.ranks[patch_of(geometry, element)] != 0


@device_function
def _mean_sag(mesh: Tables, geometry: Geometry, facet: int) -> Row:
    """The way from a facet to its patches."""
    row = widen(mesh.stars.elements[facet])
    sag = mean_sag(mesh.points, geometry, facet, row)
    return add_scaled(sag, total(take(geometry.offsets, row[:-1])), -1.0 / len(sag))


@kernel
def _measure_chords(
    i: int, facets: Table, mesh: Tables, geometry: Geometry, sides: Table, changes: Table
) -> None:
    """What a facet adds to each side, what it takes from each, and its own size if it bounds each."""
    row, sag = widen(mesh.stars.elements[facets[i]]), _mean_sag(mesh, geometry, widen(facets[i]))
    inside, outside, area, seen = 0.0, 0.0, 0.0, 0
    for place in smallest_star(mesh.stars, row[:-1]):
        cell, element = widen(row_at(mesh.stars, place)), element_at(mesh.stars, place)
        for apex in cell:
            if is_cell(cell) and holds_all(cell, row[:-1]) and not contains(row, apex):
                spokes = spokes_to(mesh.points[apex], take(mesh.points, row[:-1]))
                inward = determinant_gradient(spokes)
                gain = dot(sag, inward) / (len(sag) - 1) * (1.0 if size(spokes) > 0.0 else -1.0)
                inside += gain * (sides[element] == INSIDE)
                outside += gain * (sides[element] == OUTSIDE)
                area, seen = norm(inward) / (len(sag) - 1), seen | sides[element]
    areas = area * (seen & INSIDE != 0), area * (seen & OUTSIDE != 0)
    changes[i] = (max(inside, 0.0), max(outside, 0.0), max(-inside, 0.0), max(-outside, 0.0)) + areas  # noqa: RUF005


@kernel
def _measure_sides(element: int, mesh: Tables, sides: Table, sizes: Table) -> None:
    row = mesh.stars.elements[element]
    own = size(spokes_of(take(mesh.points, row))) if is_cell(row) else 0.0
    sizes[element] = own * (sides[element] == INSIDE), own * (sides[element] == OUTSIDE)


def faulty_coating(work: WorkingMesh, geometry: GeometryModel, discarded: int | None) -> Coating | None:
    """A side that is so thin that the sags of its two walls should cancel, if they do not."""
    if work.is_surface or not geometry.patches:
        return None
    if has_thin_rows(work) and reduce(
        work.device, gather(work.device, work[IS_THIN], interface_vertices(work)), "max"
    ):
        return None  # the rows sag as the wall does
    device, count, tables = work.device, work.element_count, (work.tables, geometry.on(work))
    device.run(_mark_curved, count, *tables, marks := device.empty(count, np.uint8))
    if not len(facets := select(device, marks)):
        return None
    changes, sizes = device.empty((len(facets), 6), np.float64), device.empty((count, 2), np.float64)
    device.run(_measure_chords, len(facets), facets, *tables, work[CELL_SIDES], changes)
    device.run(_measure_sides, count, work.tables, work[CELL_SIDES], sizes)
    sums = np.vstack([reduce(device, changes, "sum").reshape(3, 2), reduce(device, sizes, "sum")])
    for side, (gain, loss, area, whole) in zip(NAMES, sums.T.tolist(), strict=True):
        true = abs(whole - gain + loss)
        if side != discarded and min(gain, loss) > THIN * whole and abs(gain - loss) > MOST_ERROR * true:
            return Coating(NAMES[side], abs(gain - loss) / true, 2 * true / area, (gain + loss) / area)
    return None

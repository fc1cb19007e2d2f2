"""From a caller's `Mesh` to a checked, oriented `WorkMesh` with its walls and features."""

from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import atomic_max, contains, widen
from planish.domain.checks import checked_number, checked_points, copy_checked
from planish.domain.coincidence import hold_axes, hold_coincident
from planish.domain.constraints import KEEPS_WALLS, find_holds
from planish.domain.materials import find_materials, kinds_of, label_columns
from planish.domain.working import WorkMesh
from planish.errors import PlanishError
from planish.geometry.adjacency import Walls
from planish.geometry.features import DEFAULT_ANGLE, find_features
from planish.memory import Array
from planish.mesh.exchange import like
from planish.mesh.mesh import Mesh
from planish.topology.elements import MOST_ELEMENTS, element_of, is_cell
from planish.topology.facets import add_wall_facets
from planish.topology.location import Background
from planish.topology.orientation import orient_by_neighbours, orient_by_size
from planish.topology.stars import StarPool, Stars, smallest_star, star

BOUNDARY_MODES = ("slide", "fixed")
LARGEST_ANGLE = 89  # beyond a right angle, facets would fold back and still count as smooth
PLANAR = 1e-14  # the spread in z, over the mesh's extent, of a planar mesh
WALL_SHARE = 0.15  # room left for unlisted walls, over the cells; where they need more, the tables are moved


@kernel
def _hold_loose(i: int, stars: Stars, first: int, held: Table) -> None:
    """A listed facet or edge that belongs to no cell, such as a beam, is only passed through."""
    row = stars.elements[first + i]
    for place in star(stars, smallest_star(stars, (widen(row[0]), widen(row[1])))):
        cell = stars.elements[element_of(widen(stars.members[place]))]
        if (
            is_cell(cell)
            & contains(cell, row[0])
            & contains(cell, row[1])
            & (contains(cell, row[2]) | (row[2] < 0))
        ):
            return
    for vertex in row:
        if vertex >= 0:
            atomic_max(held, vertex, KEEPS_WALLS)


@kernel
def _drop_height(vertex: int, given: Table, points: Table) -> None:
    points[vertex] = given[vertex][:2]


@kernel
def _add_height(vertex: int, points: Table, given: Table, stride: int, result: Table) -> None:
    result[vertex] = points[vertex][0], points[vertex][1], given[vertex * stride][2]


def checked_mesh(mesh: Any) -> Mesh:
    if not isinstance(mesh, Mesh):
        raise PlanishError(f"expected a planish.Mesh, not {type(mesh).__name__}")
    return mesh


class Loaded:
    """A mesh on a device, with what is known of it as it came.

    The elements are numbered: the cells, the listed facets, the listed edges, and then unlisted walls.

    Attributes:
        work: the arrays that passes change.
        background: the mesh as it came, for reading fields from.
        turned: for each cell, whether its first two vertices were exchanged to make it positive.
        materials: a number for each cell that is equal within a material; None if there is only one.
    """

    def __init__(
        self,
        device: Device,
        mesh: Mesh,
        *,
        materials: str | None = None,
        frozen: Any = None,
        boundary: str = "slide",
        feature_angle: float = DEFAULT_ANGLE,
    ) -> None:
        checked_mesh(mesh)
        self.material_field = materials
        if boundary not in BOUNDARY_MODES:
            raise PlanishError(f"boundary must be 'slide' or 'fixed', not {boundary!r}")
        self._angle = checked_number("feature_angle", feature_angle, or_equal=True)
        if self._angle > LARGEST_ANGLE:
            raise PlanishError(
                f"feature_angle must be from 0 to {LARGEST_ANGLE} degrees, not {feature_angle!r}"
            )
        self.device, self.mesh, self.boundary = device, mesh, boundary
        self.cell_count, self.dimension = len(mesh.cells), mesh.cells.shape[1] - 1
        if not self.cell_count or not len(mesh.points):
            raise PlanishError("the mesh has no triangles or tetrahedra")
        points = self._take_points(mesh.points)
        self.materials = find_materials(device, mesh, materials)
        self.work, self.walls = self._take_elements(points)
        self.holds = find_holds(device, mesh, materials, frozen)
        self.turned = self._find_facets()
        self._facets_end = self.work.element_count
        device.run(_hold_loose, self.walls.listed, self.work.stars, self.cell_count, self.holds.vertices)
        hold_coincident(self.work, self.cell_count, self.box, self.holds)
        hold_axes(self.work, mesh.periodic, self.holds)
        self._find_features(points)

    def _take_points(self, given: Any, space: int | None = None) -> Array:
        """Planar triangles lose their z, unless they were loaded as a surface, in a `space` of 3."""
        array, box = checked_points(self.device, given)
        extent = box[1] - box[0]
        planar = array.shape[1] > self.dimension and extent[2] <= PLANAR * max(extent.max(), abs(box[0, 2]))
        if space == 2 and array.shape[1] == 3 and not planar:
            raise PlanishError("the mesh was loaded as planar, but these points do not have a constant z")
        self.given, self.box = self.device.clone(array), box
        if not planar or space == 3:
            return self.given
        points = self.device.empty((len(self.given), 2), np.float64)
        self.device.run(_drop_height, len(points), self.given, points)
        return points

    def _take_elements(self, points: Array) -> tuple[WorkMesh, Walls]:
        device, mesh, vertex_count = self.device, self.mesh, len(points)
        groups = [
            (name, rows, label_columns(mesh, tags, data))
            for name, rows, tags, data in (
                ("facet", mesh.facets, mesh.facet_tags, mesh.facet_data),
                ("edge", mesh.edges, mesh.edge_tags, mesh.edge_data),
            )
            if rows is not None and len(rows)
        ]
        listed = sum(len(rows) for _, rows, _ in groups)
        if max(vertex_count, self.cell_count + listed) > MOST_ELEMENTS:
            raise PlanishError(
                f"the mesh has more than {MOST_ELEMENTS:,} vertices or elements, which is the limit"
            )
        room = listed + int(self.cell_count * (1 + WALL_SHARE))
        elements = device.empty((room, self.dimension + 1), np.int32)
        copy_checked(device, mesh.cells, "cell", vertex_count, elements)
        kinds, first = device.zeros(listed, np.int64), 0
        for name, rows, labels in groups:
            copy_checked(device, rows, name, vertex_count, elements[self.cell_count + first :])
            kinds_of(device, labels, kinds[first : first + len(rows)])
            first += len(rows)
        pool, freedom = StarPool(device, vertex_count, 2 * WALL_SHARE), device.empty(vertex_count, np.uint8)
        work = WorkMesh(device, device.clone(points), elements, pool, freedom, vertex_count, 0)
        return work, Walls(self.cell_count, listed, kinds)

    def _find_facets(self) -> Array:
        work, count = self.work, self.cell_count
        if work.is_surface:  # its triangles have no sign, and all its walls are ridges
            work.enter(count + self.walls.listed)
            return self.device.zeros(count, np.uint8)
        turned = orient_by_size(self.device, work.points, work.elements[:count])
        work.enter(count + self.walls.listed)
        if add_wall_facets(work, count, self.materials) is not None:
            orient_by_neighbours(self.device, work.points, work.stars, turned)
            work.truncate(0)
            work.enter(count + self.walls.listed)
            if (cell := add_wall_facets(work, count, self.materials)) is not None:
                raise PlanishError(
                    f"the cells round cell {cell} are joined like a Möbius strip and have no inside"
                )
        return turned

    def _find_features(self, points: Array) -> None:
        skin = self.walls
        if self.work.is_surface:
            skin = Walls(0, skin.first + skin.listed, self.device.zeros(skin.first + skin.listed, np.int64))
            self.device.copy(self.walls.kinds, skin.kinds[self.cell_count :])
            if self.materials is not None:
                self.device.copy(self.materials, skin.kinds[: self.cell_count])
        self.features = find_features(
            self.work, skin, self._angle, self.holds.vertices, self.boundary == "fixed"
        )
        self.background = Background(points, self.work.stars)

    def move_to(self, given: Any) -> None:
        """Start again from other coordinates, with the same cells."""
        points = self._take_points(given, self.work.points.shape[1])
        self.device.copy(points, self.work.points)
        self.work.truncate(self._facets_end)
        self._find_features(points)

    def with_height(self, points: Array, own_rows: bool = False) -> Array:
        """Working points in the caller's dimension. `own_rows` says that they are the caller's vertices."""
        if self.given.shape[1] == points.shape[1]:
            return points
        result = self.device.empty((len(points), 3), np.float64)
        self.device.run(_add_height, len(points), points, self.given, own_rows, result)
        return result

    def hand_back(self, array: Array) -> Any:
        return like(self.device, array, self.mesh.points)

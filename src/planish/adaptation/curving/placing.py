"""Give each edge its node: where it was if the edge is unchanged, else on the geometry or the chord."""

from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add, scale, sub, widen
from planish.compute.rows import arange, gather, scatter
from planish.domain.constraints import CONSTRAINTS, FREE, LAYER
from planish.domain.mid_nodes import lowest_at_edge, node_between
from planish.domain.working import FIXED, PARENTS, Tables, WorkingMesh
from planish.geometry.callback import asks_where, locate_on, true_points
from planish.geometry.checks import centre_on_surface, on_geometry
from planish.geometry.projection import CLOSE_FOR_LAYERS, Geometry, patch_of, project
from planish.memory import Array
from planish.numerics.frames import apply_matrix
from planish.numerics.quadratic import Nodes
from planish.problem import Problem
from planish.topology.edges import Edges, edge_between, find_edges, nodes_of
from planish.topology.elements import ABSENT, holds_all
from planish.topology.location import Background
from planish.topology.orbits import is_periodic, orbit_of
from planish.topology.stars import element_at, first_at_edge, row_at, smallest_star

# How a node may move.
INNER = 0  # anywhere
SLIDING = 1  # within its face
PLACED = 2  # only towards its chord, and that is the last resort
HELD = 3


class Curved(NamedTuple):
    """The working mesh as one of second order."""

    points: Table  # the working vertices, and from `first` on a node for each edge
    first: int
    nodes: Nodes
    edges: Edges
    # For each edge:
    origins: Table  # its node in the input, or ABSENT
    supports: Table  # one of its elements with the fewest corners
    freedoms: Table
    leaders: Table  # on a periodic boundary, the lowest of its images; else ABSENT


class _Input(NamedTuple):
    """The input, and what has become of its vertices."""

    mesh: Background
    nodes: Nodes
    origins: Table  # of the working vertices
    classification: Table  # of those too
    trusted: int  # whether its nodes are on the geometry


@device_function
def onto_geometry(geometry: Geometry, mesh: Background, curved: Curved, edge: int, point: Row) -> Row:
    """The nearest point of an edge's face or curve. It is as far off that as the edge's ends are."""
    if geometry is None:
        return point
    (a, b), support = curved.edges.ends[edge], widen(curved.supports[edge])
    if not geometry.ranks[patch_of(geometry, support)]:
        return point
    offset = scale(add(geometry.offsets[a], geometry.offsets[b]), 0.5)
    start = centre_on_surface(mesh.points, geometry, widen(mesh.stars.elements[support]))
    return add(project(geometry, patch_of(geometry, support), start, sub(point, offset)).point, offset)


@device_function
def _is_held(mesh: Background, constraints: Table, a: int, b: int) -> bool:
    """A layer is held to keep its stretching, which bending its edges does too."""
    for place in smallest_star(mesh.stars, (a, b)):
        reason = constraints[element_at(mesh.stars, place)]
        if reason != FREE and reason != LAYER and holds_all(row_at(mesh.stars, place), (a, b)):
            return True
    return False


@device_function
def _is_inner(mesh: Background, a: int, b: int) -> bool:
    return not on_geometry(mesh, mesh.stars.elements[lowest_at_edge(mesh.stars, a, b)])


@kernel
def _place(
    edge: int,
    mesh: Background,
    geometry: Geometry,
    constraints: Table,
    old: _Input,
    curved: Curved,
    fresh: Table,
) -> None:
    """`fresh` flags the nodes that have been put on the geometry."""
    (a, b), points = widen(curved.edges.ends[edge]), mesh.points
    corners, highest = len(mesh.stars.elements[0]), max(old.classification[a], old.classification[b])
    inner = highest == len(points[0])  # then it has only cells
    support = first_at_edge(mesh.stars, a, b, corners, corners) if inner else lowest_at_edge(mesh.stars, a, b)
    curved.supports[edge] = support
    row, (was_a, was_b) = mesh.stars.elements[support], (widen(old.origins[a]), widen(old.origins[b]))
    origin = node_between(old.mesh.stars, old.nodes, was_a, was_b) if min(was_a, was_b) >= 0 else ABSENT
    kept = origin != ABSENT and points[a] == old.mesh.points[was_a] and points[b] == old.mesh.points[was_b]
    freedom = INNER if not on_geometry(mesh, row) else PLACED if row[2] == ABSENT else SLIDING
    if kept and highest == FIXED and _is_held(mesh, constraints, a, b):
        freedom = HELD
    elif origin != ABSENT and not inner and _is_inner(old.mesh, was_a, was_b) != (freedom == INNER):
        origin, kept = widen(ABSENT), False  # a swap has laid the edge bare, or covered it
    point = old.mesh.points[origin] if kept else scale(add(points[a], points[b]), 0.5)
    fresh[edge] = INNER < freedom < HELD and not (kept and old.trusted)
    if fresh[edge]:
        point = onto_geometry(geometry, mesh, curved, edge, point)
    curved.points[curved.first + edge], curved.origins[edge], curved.freedoms[edge] = point, origin, freedom


@kernel
def _match_images(edge: int, mesh: Tables, curved: Curved, fresh: Table, copying: int) -> None:
    """First find the leaders. Then each gives its offset to its images."""
    a, b = widen(curved.edges.ends[edge])
    if not (is_periodic(mesh.periodic, a) and is_periodic(mesh.periodic, b)):
        return
    if copying and curved.leaders[edge] != edge:
        return
    orbit, leader, held = orbit_of(mesh.periodic, mesh.stars, a, b, widen(ABSENT)), edge, False
    for image in range(1, orbit.size):
        start, stop, _ = orbit.ends[image]
        other = edge_between(curved.edges, start, stop)
        leader = min(leader, other)
        if copying and other != edge:
            held |= curved.freedoms[other] == HELD
            if fresh[other]:
                way = sub(curved.points[curved.first + edge], mesh.points[a])
                point = add(mesh.points[start], apply_matrix(orbit.rotations[image], way))
                curved.points[curved.first + other] = point
    if orbit.size > 1 and not copying:
        curved.leaders[edge], curved.freedoms[edge] = leader, max(curved.freedoms[edge], PLACED)
    if held:
        curved.freedoms[edge] = HELD


def _project(problem: Problem, work: WorkingMesh, curved: Curved, edges: Array) -> None:
    """Onto the caller's `projection`, from which the nodes must not slide afterwards."""
    device, projection, nodes = work.device, problem.geometry.projection, curved.points[curved.first :]
    assert projection
    where = None
    if asks_where(projection):
        parents = gather(device, work[PARENTS], gather(device, curved.supports, edges))
        where = locate_on(problem.input, problem.geometry.options.materials, device.fetch(parents))
    scatter(device, true_points(problem.input, projection, gather(device, nodes, edges), where), edges, nodes)
    scatter(device, device.full(len(edges), PLACED, np.uint8), edges, curved.freedoms)


def exact_geometry(problem: Problem, work: WorkingMesh) -> Geometry | None:
    """A node shows the least error in its place as a change of curvature."""
    geometry = problem.geometry.on(work)
    return geometry and geometry._replace(close=CLOSE_FOR_LAYERS)


def place_nodes(problem: Problem, work: WorkingMesh) -> Curved:
    device, first, edges, given = work.device, work.vertex_count, find_edges(work.topology), problem.input
    count, elements, options = len(edges.ends), work.elements[: work.element_count], problem.geometry.options
    mids = nodes_of(device, edges, elements, arange(device, first), first)
    curved = Curved(
        device.clone(work.points[:first], first + count),
        first,
        Nodes(work.elements, mids, device.zeros(work.element_count, np.uint8)),
        edges,
        origins=device.empty(count, np.int32),
        supports=device.empty(count, np.int32),
        freedoms=device.empty(count, np.uint8),
        leaders=device.full(count, ABSENT, np.int32),
    )
    trusted = given.is_curved and options.geometry is None and options.projection is None
    old = _Input(given.background, given.mid_nodes.nodes, work[ORIGINS], work.classification, int(trusted))
    fresh = device.empty(count, np.uint8)
    device.run(
        _place,
        count,
        Background(work.points, work.stars),
        exact_geometry(problem, work),
        work[CONSTRAINTS],
        old,
        curved,
        fresh,
    )
    if options.projection and len(chosen := select(device, fresh)):
        _project(problem, work, curved, chosen)
    for copying in (0, 1) if work.periodic else ():
        device.run(_match_images, count, work.tables, curved, fresh, copying)
    return curved


@kernel
def _mark_boundary(edge: int, mesh: Background, supports: Table, flags: Table) -> None:
    flags[edge] = on_geometry(mesh, mesh.stars.elements[supports[edge]])


def boundary_edges(work: WorkingMesh, curved: Curved) -> Array:
    flags = work.device.empty(len(curved.supports), np.uint8)
    work.device.run(_mark_boundary, len(flags), Background(work.points, work.stars), curved.supports, flags)
    return select(work.device, flags)

"""Triangles on the faces and segments on the curves, and their splits, flips and moves.

A face has nodes of its own, which lie on its surface. Those on its border stand for a vertex that it shares
with its neighbours. Side k of a triangle runs from its corner k to the next.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from planish.io.cad.atlas import Atlas, dot, norm, scaled, unit
from planish.io.cad.outline import Face, Outline
from planish.mesh.blocks import edge_keys

NONE = -1
STRETCH = 6.0  # of triangles along a surface's straighter direction; those of an extrusion may have more
EXTRUDED_STRETCH = 50.0
COLLINEAR = 1e-11  # the height of a triangle in scaled parameters
DIFFERENCE = 1e-6  # of a parameter, for curvatures
ON_SURFACE = 1e-9  # of a body's length: what a node may lack along the surface
LEAST_GAIN = 1.01  # the cost before a flip or a move, over that after it
MOST_FLIPS = 30  # rounds at a time
TURNED_OVER, TANGLED = 1e9, 1e12  # the costs of a triangle that is inverted in space, and in parameters

_SHUFFLE = 0x2C1B3C6D
_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])


class _Rows:
    """Arrays that have one row for each item."""

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))  # type: ignore[arg-type]

    def extend(self, other: Self) -> None:
        for name, rows in vars(other).items():
            setattr(self, name, np.concatenate([getattr(self, name), rows]))


@dataclass
class Nodes(_Rows):
    charts: np.ndarray
    vertices: np.ndarray
    parameters: np.ndarray
    bound: np.ndarray  # for each parameter 1, or 0 if the node is a pole where it may have any value
    points: np.ndarray
    normals: np.ndarray  # zero at a pole
    metrics: np.ndarray  # (n, 3, 3), in which good triangles are regular


@dataclass
class Segments(_Rows):
    charts: np.ndarray
    vertices: np.ndarray
    parameters: np.ndarray
    nets: np.ndarray  # (k, 4, 3)
    errors: np.ndarray  # NaN until the net has been fitted


@dataclass
class Triangles(_Rows):
    nodes: np.ndarray
    segments: np.ndarray  # of each side, or NONE within the face
    nets: np.ndarray
    errors: np.ndarray  # NaN until the net has been fitted
    mild: np.ndarray  # whether the patch is a mild graph over the triangle


def side_keys(nodes: np.ndarray) -> np.ndarray:
    return edge_keys(nodes, nodes[:, _NEXT])


def _find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Places in sorted keys, or NONE."""
    if not len(keys):
        return np.full(wanted.shape, NONE)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, NONE)


def _unfitted(nodes: np.ndarray, segments: np.ndarray) -> Triangles:
    count = len(nodes)
    return Triangles(nodes, segments, np.zeros((count, 10, 3)), np.full(count, np.nan), np.zeros(count, bool))


def _on_curve(parameters: np.ndarray) -> np.ndarray:
    return np.column_stack([parameters, np.full(len(parameters), 0.5)])


def _areas(corners: np.ndarray) -> np.ndarray:
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    return u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]


class Tessellation:
    """The atlas has the outline's curves and then its faces; `lengths` has their bodies' lengths."""

    def __init__(self, outline: Outline, atlas: Atlas, lengths: np.ndarray) -> None:
        self.atlas, self.lengths = atlas, lengths
        extruded = [False] * len(outline.curves) + [face.extruded for face in outline.faces]
        self._stretches = np.where(extruded, EXTRUDED_STRETCH, STRETCH)
        self._start_curves(outline)
        self._start_faces(outline)

    def _start_curves(self, outline: Outline) -> None:
        counts = [len(curve.parameters) - 1 for curve in outline.curves]
        steps = [scaled(curve.chart, _on_curve(curve.parameters))[:, 0] for curve in outline.curves]
        parameters = np.concatenate([np.column_stack([own[:-1], own[1:]]) for own in steps])
        charts, stops = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts)
        inner = np.setdiff1d(np.arange(len(charts)), stops - 1)
        self.points, vertices = outline.vertices, np.empty((len(charts), 2), np.int64)
        middles = self.atlas.evaluate(charts[inner], _on_curve(parameters[inner, 1]))[0]
        vertices[inner, 1] = vertices[inner + 1, 0] = self._add_vertices(middles)
        vertices[stops - counts, 0], vertices[stops - 1, 1] = np.array([c.ends for c in outline.curves]).T
        blank = np.zeros((len(charts), 4, 3)), np.full(len(charts), np.nan)
        self.segments, self._first_segments = Segments(charts, vertices, parameters, *blank), stops - counts

    def _face_rows(self, chart: int, face: Face, first: int) -> tuple[np.ndarray, ...]:
        """The start of its nodes, which are counted from `first`, and of its triangles."""
        count, parameters = len(face.parameters), scaled(face.chart, face.parameters)
        vertices, bound, merged = np.full(count, NONE), np.ones((count, 2)), np.arange(count)
        for _, nodes in face.poles:
            merged[np.isin(merged, merged[nodes])] = nodes[0]
            bound[nodes[0], np.ptp(parameters[nodes], axis=0).argmax()] = 0
        keys, numbers = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for curve, nodes in face.borders:
            numbers.append(self._first_segments[curve] + np.arange(len(nodes) - 1))
            vertices[nodes[:-1]], vertices[nodes[1:]] = self.segments.vertices[numbers[-1]].T
            keys.append(edge_keys(merged[nodes[:-1]], merged[nodes[1:]]))
        for vertex, nodes in face.poles:
            vertices[nodes] = vertex
        triangles = face.triangles[:, :: 1 if _areas(parameters[face.triangles]).sum() > 0 else -1]
        triangles = merged[triangles]
        triangles = triangles[(triangles != triangles[:, _NEXT]).all(axis=1)]
        order = np.argsort(np.concatenate(keys))
        segments = np.append(np.concatenate(numbers)[order], NONE)
        segments = segments[_find(np.concatenate(keys)[order], side_keys(triangles))]
        return np.full(count, chart), vertices, parameters, bound, triangles + first, segments

    def _start_faces(self, outline: Outline) -> None:
        none = np.empty((0, 3), np.int64)
        rows, first = [(none[:, 0], none[:, 0], np.empty((0, 2)), np.empty((0, 2)), none, none)], 0
        for chart, face in enumerate(outline.faces, len(outline.curves)):
            rows.append(self._face_rows(chart, face, first))  # type: ignore[arg-type]
            first += len(face.parameters)
        charts, vertices, parameters, bound, triangles, segments = map(
            np.concatenate, zip(*rows, strict=True)
        )
        self.nodes = self._new_nodes(charts, vertices, parameters, bound)
        self.triangles = _unfitted(triangles, segments)

    def _add_vertices(self, points: np.ndarray) -> np.ndarray:
        self.points = np.concatenate([self.points, points])
        return np.arange(len(self.points) - len(points), len(self.points))

    def _new_nodes(
        self, charts: np.ndarray, vertices: np.ndarray, parameters: np.ndarray, bound: np.ndarray
    ) -> Nodes:
        """Those that have a vertex go to its foot, and the others get one."""
        regular, inner = bound.all(axis=1), vertices == NONE
        rows = np.flatnonzero(regular & ~inner)
        close = ON_SURFACE * self.lengths[charts[rows]]
        feet = self.atlas.project(charts[rows], parameters[rows], self.points[vertices[rows]], close)
        parameters[rows] = feet.parameters
        points, tangents = self.atlas.evaluate(charts, parameters)
        vertices[inner] = self._add_vertices(points[inner])
        normals = unit(np.cross(tangents[:, 0], tangents[:, 1])) * regular[:, None]
        metrics = self._metrics(charts, parameters, tangents, normals)
        return Nodes(charts, vertices, parameters, bound, points, normals, metrics)

    def _add_nodes(self, charts: np.ndarray, vertices: np.ndarray, parameters: np.ndarray) -> None:
        self.nodes.extend(self._new_nodes(charts, vertices, parameters, np.ones_like(parameters)))

    def _metrics(
        self, charts: np.ndarray, parameters: np.ndarray, tangents: np.ndarray, normals: np.ndarray
    ) -> np.ndarray:
        """The curvature tensor with its eigenvalues made positive, and raised to limit the stretch."""
        shifted = [self.atlas.evaluate(charts, parameters + shift)[1] for shift in DIFFERENCE * np.eye(2)]
        second = np.stack([dot(each - tangents, normals[:, None]) for each in shifted], 1) / DIFFERENCE
        u, v = tangents[:, 0], tangents[:, 1]
        area = np.maximum(norm(np.cross(u, v)), 1e-100)[:, None, None]
        duals = np.stack([np.cross(v, normals), np.cross(normals, u)], axis=1) / area
        shape = duals.transpose(0, 2, 1) @ (second + second.transpose(0, 2, 1)) @ duals / 2
        square = shape @ shape
        trace, squares = np.trace(shape, axis1=1, axis2=2), np.trace(square, axis1=1, axis2=2)
        gauss = np.abs(trace**2 - squares) / 2
        total = np.sqrt(squares + 2 * gauss)  # of the two curvatures' sizes
        plane = np.eye(3) - normals[:, :, None] * normals[:, None]
        absolute = (square + gauss[:, None, None] * plane) / np.maximum(total, 1e-100)[:, None, None]
        least = (total + 0.01 / self.lengths[charts]) / self._stretches[charts] ** 2
        return absolute + least[:, None, None] * np.eye(3)

    def blend(self, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each row of nodes and each row of weights, parameters between theirs."""
        bound = self.nodes.bound[nodes] + 1e-12
        return weights @ (bound * self.nodes.parameters[nodes]) / (weights @ bound)

    def _seen_from_above(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared sides, in each triangle's mean tangent plane and metric; and the cosine of its tilt."""
        corners, metrics = self.nodes.points[nodes], self.nodes.metrics
        sides, up = corners[:, _NEXT] - corners, unit(np.einsum("tcx->tx", self.nodes.normals[nodes]))
        facing = dot(unit(np.cross(sides[:, 0], sides[:, 1])), up)
        sides -= dot(sides, up[:, None])[:, :, None] * up[:, None]
        return dot(
            sides @ (metrics[nodes[:, 0]] + metrics[nodes[:, 1]] + metrics[nodes[:, 2]]), sides
        ), facing

    def side_lengths(self, nodes: np.ndarray) -> np.ndarray:
        return self._seen_from_above(nodes)[0]

    def are_tangled(self, nodes: np.ndarray) -> np.ndarray:
        """Whether triangles are inverted, or have no area, in the plane of parameters."""
        corners = self.blend(nodes, np.eye(3) + 1e-6)
        return _areas(corners) <= COLLINEAR * norm((corners[:, 1:] - corners[:, :1]).reshape(-1, 4))

    def _costs(self, nodes: np.ndarray) -> np.ndarray:
        """On a plane, Delaunay's triangles have the least sum of these (Musin, 1997). A tilt costs more."""
        lengths, facing = self._seen_from_above(nodes)
        total = lengths @ np.ones(3)
        area = np.sqrt(np.maximum(total**2 - 2 * dot(lengths, lengths), 0)) * facing**3
        costs = total / np.maximum(area, total / TURNED_OVER + 1e-300)
        return np.where(self.are_tangled(nodes), TANGLED, costs)

    def _flip_round(self, changed: np.ndarray) -> np.ndarray:
        """Flip sides of the triangles that have the flag, and return the flags for the next round."""
        triangles, touched = self.triangles, np.zeros(len(self.nodes.charts), np.uint8)
        touched[triangles.nodes[changed]] = 1
        near = np.flatnonzero(touched[triangles.nodes] @ np.ones(3, np.uint8) > 1)
        keys = side_keys(triangles.nodes[near]).ravel()
        order = np.argsort(keys)
        twins = np.flatnonzero(np.diff(keys[order]) == 0)
        (one, i), (two, j) = np.divmod(order[twins], 3), np.divmod(order[twins + 1], 3)
        rows = (changed[near[one]] | changed[near[two]]) & (triangles.segments[near[one], i] == NONE)
        costs = self._costs(triangles.nodes[near])
        before, one, i, two, j = (
            (costs[one] + costs[two])[rows],
            near[one[rows]],
            i[rows],
            near[two[rows]],
            j[rows],
        )
        a, b, c = (triangles.nodes[one, corner] for corner in (i, _NEXT[i], _PREVIOUS[i]))
        d = triangles.nodes[two, _PREVIOUS[j]]
        left, right = np.column_stack([c, a, d]), np.column_stack([d, b, c])
        after = self._costs(left) + self._costs(right)
        gains = before / after * (after < TANGLED)
        fresh = _find(keys[order], edge_keys(c, d)) == NONE
        rows = np.flatnonzero(
            (gains > LEAST_GAIN) & fresh & (self.nodes.vertices[c] != self.nodes.vertices[d])
        )
        rows = rows[np.argsort(gains[rows])]
        claims, changed = np.full(len(changed), NONE), np.zeros(len(changed), bool)
        np.maximum.at(claims, np.stack([one[rows], two[rows]]).ravel(), np.tile(np.arange(len(rows)), 2))
        changed[one[rows]] = changed[two[rows]] = True
        rows = rows[(claims[one[rows]] == claims[two[rows]]) & (claims[one[rows]] == np.arange(len(rows)))]
        one, i, two, j, old, inner = (
            one[rows],
            i[rows],
            two[rows],
            j[rows],
            triangles.segments,
            np.full(len(rows), NONE),
        )
        old[one], old[two] = (
            np.column_stack([old[one, _PREVIOUS[i]], old[two, _NEXT[j]], inner]),
            np.column_stack([old[two, _PREVIOUS[j]], old[one, _NEXT[i]], inner]),
        )
        triangles.nodes[one], triangles.nodes[two] = left[rows], right[rows]
        triangles.errors[one] = triangles.errors[two] = np.nan
        return changed

    def flip(self) -> None:
        """Improve the triangles that have not been fitted, and their neighbours."""
        changed = np.isnan(self.triangles.errors)
        for _ in range(MOST_FLIPS):
            if changed.any():
                changed = self._flip_round(changed)

    def relax(self) -> bool:
        """Move inner nodes of triangles that are not mild towards their neighbours. Says if any has moved."""
        triangles, count = self.triangles, len(self.nodes.charts)
        free = np.zeros(count, bool)
        free[triangles.nodes[~triangles.mild]] = True
        bordering = triangles.segments != NONE
        free[triangles.nodes[bordering | bordering[:, _PREVIOUS]]] = False
        free &= self.nodes.bound.all(axis=1)
        rows = np.flatnonzero(free[triangles.nodes].any(axis=1))
        ranks = (triangles.nodes[rows] * _SHUFFLE + count) % (1 << 31) * free[triangles.nodes[rows]]
        free[triangles.nodes[rows][ranks < ranks.max(axis=1, keepdims=True)]] = False  # one to a triangle
        members, corners = np.nonzero(free[triangles.nodes[rows]])
        rows, before = rows[members], triangles.nodes[rows[members]]
        old, stars, sizes = np.unique(triangles.nodes[rows, corners], return_inverse=True, return_counts=True)
        rims = self.blend(before, (1 - np.eye(3)) / 2)[np.arange(len(rows)), corners]
        parameters = np.column_stack([np.bincount(stars, each, len(old)) for each in rims.T]) / sizes[:, None]
        self._add_nodes(self.nodes.charts[old], np.full(len(old), NONE), parameters)
        after = before.copy()
        after[np.arange(len(rows)), corners] = count + stars
        costs = [np.bincount(stars, self._costs(nodes), len(old)) for nodes in (before, after)]
        # A tangle may take several moves to undo, of which the first gains nothing.
        better = (costs[0] > np.where(costs[0] < TANGLED, LEAST_GAIN, 1 / LEAST_GAIN) * costs[1])[stars]
        triangles.nodes[rows[better]], triangles.errors[rows[better]] = after[better], np.nan
        return bool(better.any())

    def _split_segments(self, chosen: np.ndarray) -> np.ndarray:
        """Each keeps its first half. Returns the second half of every segment, or NONE."""
        segments, halves = self.segments, np.full(len(self.segments.charts), NONE)
        halves[chosen] = len(halves) + np.arange(len(chosen))
        middles = segments.parameters[chosen].mean(axis=1)
        vertices = self._add_vertices(self.atlas.evaluate(segments.charts[chosen], _on_curve(middles))[0])
        segments.errors[chosen] = np.nan
        second = segments.take(chosen)
        segments.parameters[chosen, 1] = second.parameters[:, 0] = middles
        segments.vertices[chosen, 1] = second.vertices[:, 0] = vertices
        segments.extend(second)
        return halves

    def split(self, sides: np.ndarray, segments: np.ndarray) -> None:
        """Halve the sides and the segments that have a flag, in all the triangles that have them."""
        triangles, keys = self.triangles, side_keys(self.triangles.nodes)
        flags = np.append(segments, False)
        flags[triangles.segments[sides]], flags[NONE] = True, False
        halves = np.append(self._split_segments(np.flatnonzero(flags)), NONE)
        sides = sides | flags[triangles.segments]
        edges, firsts = np.unique(keys[sides], return_index=True)
        on, ends = triangles.segments[sides][firsts], np.column_stack(np.divmod(edges, 1 << 32))
        vertices = np.where(on == NONE, NONE, self.segments.vertices[on, 1])
        parameters, first = self.blend(ends, np.full((1, 2), 0.5))[:, 0], len(self.nodes.charts)
        self._add_nodes(self.nodes.charts[ends[:, 0]], vertices, parameters)
        found = _find(edges, keys)
        whole = (found == NONE).all(axis=1)
        rows = (
            triangles.nodes[~whole],
            triangles.segments[~whole],
            np.where(found == NONE, NONE, found + first)[~whole],
        )
        self.triangles = triangles.take(whole)
        self.triangles.extend(self._bisect(*rows, halves))

    def _bisect(
        self, nodes: np.ndarray, segments: np.ndarray, middles: np.ndarray, halves: np.ndarray
    ) -> Triangles:
        """Cut triangles at the `middles` of their sides, the longest first."""
        done = [(nodes[:0], segments[:0])]
        while len(nodes):
            side = np.where(middles == NONE, -1, self.side_lengths(nodes)).argmax(axis=1)
            turned = np.arange(len(nodes))[:, None], (side[:, None] + np.arange(3)) % 3
            (a, b, c), (ab, bc, ca), (middle, on_bc, on_ca) = (
                x[turned].T for x in (nodes, segments, middles)
            )
            forward, none = self.segments.vertices[ab, 0] == self.nodes.vertices[a], np.full(len(a), NONE)
            at_a, at_b = np.where(forward, ab, halves[ab]), np.where(forward, halves[ab], ab)
            nodes = np.block([[a, middle], [middle, b], [c, c]]).T
            segments = np.block([[at_a, at_b], [none, bc], [ca, none]]).T
            middles = np.block([[none, none], [none, on_bc], [on_ca, none]]).T
            whole = (middles == NONE).all(axis=1)
            done.append((nodes[whole], segments[whole]))
            nodes, segments, middles = nodes[~whole], segments[~whole], middles[~whole]
        return _unfitted(*map(np.concatenate, zip(*done, strict=True)))

"""Sample jobs for the manifest: each verb on tiny meshes, in the variants that need kernels of their own."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import planish
from planish.errors import TangleError
from planish.mesh.mesh import Mesh
from planish.report.page import page
from planish.report.quality import quality, result_range
from planish.smoothing.methods import METHODS

# Neighbours in this order share few kernels, so processes that run side by side repeat little work.
JOBS = list(
    itertools.product(("adapt", "smooth", "improve", "cut", "quality"), ("volume", "plane", "surface"))
)
LIMITS: dict[str, Any] = {"min_size": 0.05, "max_size": 0.5, "gradation": 1.5}
# It leaves a square or a cube with wedges of 8.5°, which are so sharp that every remedy is tried.
SHEAR = np.array([[1.0, 0, 0], [1, 0.15, 0], [0, 0, 1]])
# A metric that closes right angles so far that it is corrected there, and cells are split even after that.
CLOSING = SHEAR @ np.diag([30.0, 1, 1]) @ SHEAR.T
FIRST_HEIGHT = 3e-3  # low enough for a boundary layer on a unit wall


def tiny_mesh(shape: str, divisions: int = 4, bend: float = 0.2) -> Mesh:
    """A jittered square or cube with bent sides, or that square bent into a surface."""
    dimension = 3 if shape == "volume" else 2
    lattice = np.indices((divisions + 1,) * dimension).reshape(dimension, -1).T
    strides = (divisions + 1) ** np.arange(dimension)[::-1]
    paths = [np.cumsum([0, *order]) for order in itertools.permutations(strides)]
    cells = np.flatnonzero((lattice < divisions).all(axis=1))[:, None, None] + np.array(paths)
    inner = ((lattice > 0) & (lattice < divisions)).all(axis=1, keepdims=True)
    points = (lattice + inner * np.random.default_rng(0).uniform(-0.25, 0.25, lattice.shape)) / divisions
    rise = bend * np.sin(3 * points[:, :1])
    points = np.hstack([points, rise]) if shape == "surface" else points + rise * np.eye(dimension)[-1]
    return Mesh(points, cells.reshape(-1, dimension + 1))


def _variants(shape: str) -> Iterator[Mesh]:
    """Bare arrays, with a flat boundary and with a curved one, and then all that a file may add."""
    # This one has more vertices than one block of a scan.
    flat = tiny_mesh(shape, 6 if shape == "volume" else 12, bend=0.0)
    if shape != "surface":
        yield flat
        sides = [np.flatnonzero(flat.points[:, 0] == x) for x in (1, 0)]
        yield dataclasses.replace(flat, periodic=np.column_stack(sides))
    bare = tiny_mesh(shape)
    yield bare
    points, cells = bare.points, bare.cells.astype(np.int32)
    centres = points[cells].mean(axis=1)
    fields = {"u": np.tanh(4 * points[:, 0] - 2), "v": points.astype(np.float32), "n": np.arange(len(points))}
    halves = (centres[:, 0] > 0.5).astype(np.int32)
    for tags in (np.zeros_like(halves), halves, halves.astype(np.int64)):
        yield Mesh(
            np.c_[points, np.zeros(len(points))] if shape == "plane" else points,
            cells,
            point_data=fields,
            cell_data={"p": centres[:, 0] ** 2},
            tags=tags,
            facets=cells[:1, :-1],
            facet_tags=np.full(1, 7, tags.dtype),
            corners=cells[0, :1],
        )


def _tangled(mesh: Mesh) -> Mesh:
    points = mesh.points.copy()
    points[len(points) // 2, 0] += 0.4
    return dataclasses.replace(mesh, points=points)


def _curved(mesh: Mesh) -> Mesh:
    """Of second order, and so wavy that some cells fold."""
    raised = mesh.with_order(2)
    points, nodes = raised.points.copy(), slice(len(mesh.points), None)
    points[nodes, 1] += 0.05 * np.sin(40 * points[nodes, 0])
    return dataclasses.replace(raised, points=points)


def _keep_layers(shape: str) -> None:
    """A straight layer and a bent one, each beside a new one and alone."""
    for bend in (0.0, 0.05):
        lattice = tiny_mesh(shape, bend=0.0)
        points, layer = np.round(4 * lattice.points) / 4, {"facets:7": 0.03}
        points[:, -1] = FIRST_HEIGHT * (16 ** points[:, -1] - 1)
        fields = {"u": points[:, -1].copy()}
        points[:, -1] += bend * np.sin(3 * points[:, 0])
        mesh = Mesh(points, lattice.cells, point_data=fields, facets=lattice.cells[:1, :-1], facet_tags=[7])
        planish.metric.from_field(mesh, "u", first_layer=layer)
        planish.adapt(mesh, planish.metric.from_field(mesh, "u"))


def _with_body(shape: str) -> Mesh:
    """A hole of one cell in a far field."""
    mesh = tiny_mesh(shape, 5, bend=0.0)
    points = np.sinh(12 * (mesh.points - 0.5))
    hole = np.linalg.norm(points[mesh.cells], axis=2).max(axis=1).argmin()
    return Mesh(points, np.delete(mesh.cells, hole, axis=0), point_data={"u": np.hypot(*points.T[:2])})


def _measure(mesh: Mesh, metric: Any, in_full: bool) -> None:
    measured = quality(mesh, metric)
    repr(measured)
    result_range(measured, mesh, metric)
    if in_full:
        page("", {"": measured}, {})


def _verb_calls(verb: str, mesh: Mesh, sizes: np.ndarray) -> Iterator[tuple[Mesh, Any, dict[str, Any]]]:
    space = mesh.points.shape[1]
    tensors = np.diag([1.0, 3.0, 2.0][:space]) / sizes[:, None, None] ** 2
    sheared = dataclasses.replace(mesh, points=mesh.points @ SHEAR[:space, :space])
    if verb == "cut":
        ripples = np.sin(2 * np.pi * mesh.points[:, :2] + 0.3).sum(axis=1)
        for metric in (None, sizes, tensors):
            yield mesh, metric, {"level_set": ripples, "keep": "inside", "min_island": 1e-6}
            yield mesh, metric, {"level_set": lambda points: np.sin(4 * points[:, 1]) - 0.4}
        return
    yield _tangled(mesh), sizes, {}
    yield mesh, sizes, {"geometry": mesh}
    if verb != "smooth":
        yield from (
            (second, 0.3 if verb == "adapt" else None, {}) for second in (mesh.with_order(2), _curved(mesh))
        )
    if verb == "adapt":
        yield from ((mesh, metric, {}) for metric in (0.3, 0.1, sizes, tensors))
        yield sheared, sizes, {}
        yield mesh, CLOSING[:space, :space] / sizes[:, None, None] ** 2, {}
        # Where no vertex may move or go, the last poor cells are repaired by new vertices.
        pinned = dataclasses.replace(mesh, pinned=np.arange(len(mesh.points)))
        yield from ((pinned, tensors / coarser**2, {}) for coarser in (3, 4))
        yield mesh, sizes, LIMITS
        if mesh.facets is not None:
            yield mesh, None, {"size": {None: 0.3, "facets:7": 0.1}}
            yield mesh, None, {"size": {"facets:7": 0.1}}
            yield mesh, None, {"first_layer": {"facets:7": 0.03}, "layer_growth": 2.0}
        return
    yield _tangled(mesh), None, {}
    if verb == "improve" and mesh.cells.shape[1] == 4:
        yield sheared, None, {"solver": "openfoam"}
    squeezed = dataclasses.replace(mesh, points=mesh.points * (1, 0.01, 1)[:space])
    yield squeezed, None, {}
    yield (mesh.with_order(2), None, {}) if verb == "smooth" else (squeezed, "isotropic", {})
    # No cell meets so high a threshold, so every kind of repair is tried.
    choices = [{"method": name} for name in METHODS] if verb == "smooth" else [{}, {"threshold": 0.99}]
    yield from itertools.product([mesh], (None, 0.3, sizes, tensors), choices)


def run_samples(verb: str, shape: str) -> None:
    if verb == "adapt" and shape != "surface":
        _keep_layers(shape)
        planish.metric.from_field(_with_body(shape), "u")
    for mesh in _variants(shape):
        sizes = 0.15 + 0.3 * mesh.points[:, 0]
        for metric in (None, sizes):
            _measure(mesh, metric, in_full=verb == "quality")
        _measure(_curved(mesh), None, in_full=verb == "quality")
        for given, metric, options in _verb_calls(verb, mesh, sizes) if verb != "quality" else ():
            with contextlib.suppress(TangleError):
                result = getattr(planish, verb)(given, metric=metric, threads=1, **options)
                if "geometry" in options:  # and once more, with the model that it carries
                    getattr(planish, verb)(result, 0.3)
        if verb == "improve" and mesh.point_data and shape != "surface":
            for metric in (None, np.diag([9.0, 27.0, 18.0][: mesh.cells.shape[1] - 1])):
                push = 0.4 * np.eye(mesh.points.shape[1])[0]
                with contextlib.suppress(TangleError):
                    planish.move(mesh, push, mesh.points[:, 0] == 0, metric=metric)
        if verb == "adapt" and mesh.point_data and shape != "surface":
            for fields in ("u", ["v", "p"]):
                planish.metric.from_field(mesh, fields, cells=200, **LIMITS)
            for given in (mesh, _curved(mesh)):
                planish.metric.from_error(given, np.ones(len(given.cells)), cells=200)

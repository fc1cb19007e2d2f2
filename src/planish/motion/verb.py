"""`planish.move`."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planish.adaptation.verbs import check_reconnectable
from planish.domain.input import InputMesh, load
from planish.domain.options import ADAPT_COST, Options
from planish.domain.scoring import worst_shape
from planish.fields import Carried
from planish.io.source import MOVE_METRIC
from planish.mesh.mesh import Mesh
from planish.metric.field import field_name, with_metric_field
from planish.metric.packing import unpack
from planish.motion.course import Course
from planish.motion.fields import continuous, read_in_space, rides, with_rows
from planish.motion.journey import Journey
from planish.motion.paths import enclosed_signs, refuse_crossing, refuse_everted
from planish.motion.sizing.start import metric_to_keep
from planish.motion.sizing.wakes import worst_as_kept
from planish.numerics.simplex import mean_ratio
from planish.progress import Callback, Progress, interruptible
from planish.topology.elements import ABSENT

TICKS = 1000  # into which `progress=` has the way divided


@dataclass(frozen=True)
class MoveSummary:
    """`old_to_new` has each input vertex's new number, or -1. `metric` has the new vertices' tensors.

    `worst` is the least mean ratio in those. Unless a metric was given, a thin cell that was kept is measured
    against its own shape in the input instead. `memory` is for the next `move`, and `write` keeps it.
    """

    device: str
    steps: int
    reconnections: int
    splits: int
    collapses: int
    swaps: int
    worst: float
    seconds: dict[str, float]
    notes: list[str]
    old_to_new: Any = field(repr=False)
    metric: Any = field(repr=False)
    memory: np.ndarray = field(repr=False)


def _in_space(first: InputMesh, journey: Journey, body: np.ndarray, options: Options) -> Carried:
    """Vertices that are where they were, or in no cell, keep their values."""
    device, last, new = first.device, journey.mesh, journey.old_to_new
    curved = np.flatnonzero(device.fetch(journey.problem.geometry.curved_vertices()))
    read = read_in_space(device, first.mesh, last.mesh, np.setdiff1d(curved, body), options)
    same = (device.fetch(last.points)[new] == device.fetch(first.points)).all(axis=1)
    loose = np.diff(device.fetch(first.stars.spans))[:, 0] == 0
    kept = np.flatnonzero((new != ABSENT) & (same | loose))
    return read._replace(
        point_data=with_rows(device, read.point_data, new[kept], first.mesh.point_data, kept)
    )


@interruptible()
def move(
    mesh: Mesh,
    displacement: Any,
    moving: Any = None,
    *,
    metric: Any = None,
    fields: str = "stay",
    boundary: str = "slide",
    frozen: Any = None,
    materials: str | None = None,
    feature_angle: float | None = None,
    tolerance: float | None = None,
    geometry: Mesh | str | os.PathLike[str] | None = None,
    max_deviation: float | Mapping[Any, float] | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Callback | None = None,
) -> Mesh:
    """Displace some boundaries, carry the mesh along, reconnect where cells would fail, and return that.

    The boundaries that move keep their facets, and the cells near them move almost rigidly. See `smooth` for
    the options that the verbs share; `boundary` and `frozen` are about the other boundaries.

    Args:
        displacement: one vector, (n, d) vectors at the vertices, the name of such a vertex field, or a
            function from (k, d) points to vectors. If that needs a second argument, it is a path: it gives
            the displacement from the same points at each share of the way from 0 to 1.
        moving: the tags or names of what is displaced, or a boolean mask of vertices or of cells. By default,
            the vertices of the boundary whose displacement is not zero.
        metric: the sizes and shapes to keep, by default the mesh's own. Near the moving boundaries it goes
            along with them, unless it is a function.
        fields: whether floating-point fields "stay" in space or "ride" with the vertices.

    Raises:
        RemeshNeeded: cells are crushed, as when the boundary runs into another.
    """
    phases, riding = Progress(progress), rides(fields)
    phases.begin("load")
    check_reconnectable(mesh)
    stored, others = mesh.point_data.get(MOVE_METRIC), mesh.point_data.items()
    if stored is not None:
        mesh = dataclasses.replace(mesh, point_data={key: each for key, each in others if key != MOVE_METRIC})
    shape = feature_angle, tolerance, None, geometry, max_deviation
    options = Options(device, threads, boundary, frozen, materials, *shape, keeps_sizes=True)
    first = load(place := options.device_for(mesh, ADAPT_COST._replace(job="move")), mesh, materials)
    course, name = Course(first, first.points, materials, displacement, moving), field_name(mesh, metric)
    journey = Journey(first, options, course, metric_to_keep(first, metric, stored), riding)
    phases.begin("move", TICKS)
    signs = enclosed_signs(first, course.body)
    while journey.done < 1.0 and len(course.body.vertices):
        journey.step()
        phases.step(int(TICKS * journey.done))
    last = journey.mesh
    refuse_crossing(first, last)
    refuse_everted(signs, last, course.body)
    phases.begin("fields")
    point_data, cell_data, notes = last.mesh.point_data, last.mesh.cell_data, list(journey.notes)
    if not riding and (continuous(mesh.point_data) or continuous(mesh.cell_data)):
        read = _in_space(first, journey, course.body.vertices, options)
        point_data, cell_data, notes = (
            point_data | read.point_data,
            cell_data | read.cell_data,
            notes + read.notes,
        )
    rows = journey.rows
    point_data = with_metric_field(first, name, rows, {key: point_data[key] for key in mesh.point_data})
    if metric is None:
        worst = worst_as_kept(first, last, rows, journey.old_to_new)
    else:
        worst = mean_ratio(worst_shape(last, rows), last.dimension)
    summary = MoveSummary(
        device=place.description,
        **{key: journey.counts[key] for key in ("steps", "reconnections", "splits", "collapses", "swaps")},
        worst=worst,
        seconds=phases.seconds,
        notes=notes,
        old_to_new=first.hand_back(place.borrow(journey.old_to_new)),
        metric=first.hand_back(unpack(place, rows, last.space)),
        memory=journey.memory,
    )
    phases.begin(None)
    cell_data = {key: cell_data[key] for key in mesh.cell_data}
    return dataclasses.replace(last.mesh, point_data=point_data, cell_data=cell_data, summary=summary)

"""`planish.smooth`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from planish.domain.options import Options, Projection
from planish.mesh.mesh import Mesh
from planish.progress import Callback, Progress, interruptible
from planish.smoothing.smoother import DEFAULT_SWEEPS, Relaxation


@dataclass(frozen=True)
class SmoothSummary:
    """How `smooth` ended. It has converged if no vertex was still active."""

    device: str
    method: str
    sweeps: int
    converged: bool
    deviation: float  # how far the boundary has moved
    size_change: dict[int | None, float]  # by what share each material has grown
    seconds: dict[str, float]
    notes: list[str]
    metric: Any = field(repr=False)  # the tensors at the vertices, or None


@interruptible()
def smooth(
    mesh: Mesh,
    metric: Any = None,
    method: str = "newton",
    sweeps: int = DEFAULT_SWEEPS,
    boundary: str = "slide",
    *,
    frozen: Any = None,
    materials: str | None = None,
    feature_angle: float | None = None,
    tolerance: float | None = None,
    projection: Projection | None = None,
    geometry: Mesh | str | os.PathLike[str] | None = None,
    max_deviation: float | Mapping[Any, float] | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Callback | None = None,
) -> Mesh:
    """Move vertices to raise the quality of the cells, and return a new mesh.

    The new mesh shares the arrays that did not change, such as `cells`, with the old one.

    Args:
        metric: one size, sizes or (n, d, d) tensors at the vertices, the name of such a vertex field, or a
            function from (n, d) points to sizes or tensors.
        method: "newton", which also untangles, "laplacian", "smart-laplacian", "smart-laplacian-search"
            or "linf".
        sweeps: the most times that a vertex is visited, apart from untangling.
        boundary: "slide" lets vertices move within the boundary and the interfaces; "fixed" does not.
        frozen: tags or names of groups whose vertices stay, or a boolean mask of vertices or of cells.
        materials: an integer cell field whose borders are interfaces, beside those of the tags.
        feature_angle: a boundary that bends by more than this many degrees has a ridge or a corner there.
            By default 40, or 55 within one CAD entity of a file. With 0 every facet keeps its plane.
        tolerance: how far facets may be from the smooth surface, over the diagonal of the mesh's bounding
            box. By default 0.005, and less on small faces.
        projection: a function from (n, d) boundary points to the nearest points of the true geometry.
            If it needs a second argument, that tells each point's `dimension`, `tag` and `other_tag`.
        geometry: the true boundary: a mesh, or the path of a mesh, STEP or BREP file.
        max_deviation: how far facets may be from it, as a length or as lengths by tag or name.
        device: "auto", "cpu", "cuda" or "cuda:N".
        threads: CPU threads; by default as many as the process has cores.
        progress: called with the name of the phase, the steps done and the most there will be, or None.

    Raises:
        PlanishError: the mesh, the metric or an option cannot be used.
        TangleError: some cells are still flat, inverted or folded.
    """
    phases = Progress(progress)
    phases.begin("load")
    shape = feature_angle, tolerance, projection, geometry, max_deviation
    options = Options(device, threads, boundary, frozen, materials, *shape)
    with Relaxation(mesh, metric, method, options) as smoother:
        phases.begin("smooth", sweeps)
        done = smoother.run(sweeps, phases.step)
        phases.begin("fields")
        result, tensors = smoother.result(), smoother.metric
        changes = smoother.changes()
        phases.begin(None)
        ending = (
            done,
            smoother.converged,
            changes.deviation,
            changes.size_change,
            phases.seconds,
            smoother.notes,
        )
        result.summary = SmoothSummary(smoother.device, method, *ending, tensors)
    return result

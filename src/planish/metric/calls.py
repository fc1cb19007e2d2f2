"""What the public functions of `planish.metric` share: a mesh on a device, and metrics in and out."""

from typing import Any

from planish.compute import choose_device
from planish.domain.input import Loaded
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC, sizing_for
from planish.metric.packing import unpack

CORE_SECONDS_PER_CELL = 1.5e-6  # of `from_field`, the slowest
LAUNCH_SECONDS = 0.02


def load(mesh: Mesh, device: str, threads: int | None, materials: str | None = None) -> Loaded:
    if not isinstance(mesh, Mesh):
        raise PlanishError(f"expected a planish.Mesh, not {type(mesh).__name__}")
    seconds = CORE_SECONDS_PER_CELL * len(mesh.cells)
    place = choose_device(
        device, threads, data=mesh.points, core_seconds=seconds, launch_seconds=LAUNCH_SECONDS
    )
    return Loaded(place, mesh, materials=materials)


def rows_for(loaded: Loaded, metric: Any) -> Array:
    """New rows, for a metric in any form."""
    named_none = metric is None or (isinstance(metric, str) and metric == ISOTROPIC)
    sizing = None if named_none else sizing_for(loaded, metric)
    if sizing is None:
        raise PlanishError(f"a metric with sizes is needed, not {metric!r}")
    return sizing.rows


def tensors_of(loaded: Loaded, rows: Array) -> Any:
    return loaded.hand_back(unpack(loaded.device, rows, loaded.background.points.shape[1]))

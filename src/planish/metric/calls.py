"""What the public functions of `planish.metric` share: a mesh on a device, and metrics in and out."""

from typing import Any

from planish.domain.input import InputMesh, load
from planish.domain.options import METRIC_COST, Options
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import metric_field
from planish.metric.packing import unpack


def load_for_metric(mesh: Mesh, device: str, threads: int | None) -> InputMesh:
    return load(Options(device, threads).device_for(mesh, METRIC_COST), mesh)


def rows_for(input_mesh: InputMesh, metric: Any) -> Array:
    """New rows, for a metric in any form."""
    if (field := metric_field(input_mesh, metric)) is None:
        raise PlanishError(f"a metric with sizes is needed, not {metric!r}")
    return field.rows


def tensors_of(input_mesh: InputMesh, rows: Array) -> Any:
    return input_mesh.hand_back(unpack(input_mesh.device, rows, input_mesh.space))

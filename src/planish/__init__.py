"""Smooth, repair and adapt simplex meshes on a CUDA GPU or on all CPU cores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planish.errors import PlanishError
    from planish.io import read, write
    from planish.mesh.mesh import Mesh

__version__ = "0.1.0"

__all__ = ["Mesh", "PlanishError", "read", "write"]

# Names load on first use, so that `planish.memory` and `planish --help` pay for no mesh code.
_HOMES = {
    "Mesh": "planish.mesh.mesh",
    "PlanishError": "planish.errors",
    "read": "planish.io",
    "write": "planish.io",
}
_SUBPACKAGES = ("memory", "metric")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"planish.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'planish' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Metrics: the sizes and directions that a mesh should have."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planish.metric.algebra import average, grade, implied, intersect, limit, predicted_cells
    from planish.metric.errors.sizes import from_error
    from planish.metric.errors.stress import stress_error
    from planish.metric.multiscale.solution import from_field, hessian

__all__ = [
    "average",
    "from_error",
    "from_field",
    "grade",
    "hessian",
    "implied",
    "intersect",
    "limit",
    "predicted_cells",
    "stress_error",
]
_ERRORS = {"from_error": "errors.sizes", "stress_error": "errors.stress"}


def __getattr__(name: str) -> Any:
    """Names load on first use, as the verbs import this package for its forms alone."""
    if name not in __all__:
        raise AttributeError(f"module 'planish.metric' has no attribute {name!r}")
    module = "multiscale.solution" if name in ("from_field", "hessian") else _ERRORS.get(name, "algebra")
    return getattr(import_module(f"planish.metric.{module}"), name)


def __dir__() -> list[str]:
    return __all__

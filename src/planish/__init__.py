"""Smooth, repair and adapt simplex meshes on a CUDA GPU or on all CPU cores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planish import bridges as bridges
    from planish import distributed as distributed
    from planish import io as io
    from planish import memory as memory
    from planish import metric as metric
    from planish.adaptation.verbs import adapt, improve
    from planish.cutting.verb import cut
    from planish.errors import PlanishError, RemeshNeeded, TangleError
    from planish.fields.between import transfer
    from planish.io import read, write
    from planish.mesh.mesh import Mesh
    from planish.motion.smoother import Smoother
    from planish.motion.verb import move
    from planish.report.plot import plot
    from planish.report.quality import quality
    from planish.smoothing.verb import smooth

__version__ = "0.2.0"

__all__ = ["Mesh", "PlanishError", "RemeshNeeded", "Smoother", "TangleError"]
__all__ += ["adapt", "cut", "improve", "move", "plot", "quality", "read", "smooth", "transfer", "write"]

# Names load on first use, so that `planish.memory` and `planish --help` pay for no mesh code.
_MODULES = {
    "Mesh": "planish.mesh.mesh",
    "PlanishError": "planish.errors",
    "RemeshNeeded": "planish.errors",
    "Smoother": "planish.motion.smoother",
    "TangleError": "planish.errors",
    "adapt": "planish.adaptation.verbs",
    "cut": "planish.cutting.verb",
    "improve": "planish.adaptation.verbs",
    "move": "planish.motion.verb",
    "plot": "planish.report.plot",
    "quality": "planish.report.quality",
    "read": "planish.io",
    "smooth": "planish.smoothing.verb",
    "transfer": "planish.fields.between",
    "write": "planish.io",
}
_SUBPACKAGES = ("bridges", "distributed", "io", "memory", "metric")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"planish.{name}")
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'planish' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]

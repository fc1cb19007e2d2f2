"""The keywords that the verbs share, checked, and the choice of a device for a job."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from planish.compute import Device, choose_device
from planish.domain.checks import checked_mesh, checked_number
from planish.errors import PlanishError
from planish.mesh.mesh import Mesh

DEFAULT_ANGLE = 40.0
LARGEST_ANGLE = 89  # beyond a right angle, facets would fold back and still count as smooth

Projection = Callable[..., Any]


class Cost(NamedTuple):
    """For `device="auto"`: seconds on one core for each cell, and those that a GPU adds to a tiny job."""

    job: str  # its name in the manifest of kernels
    triangle: float
    tetrahedron: float
    launches: float


ADAPT_COST, IMPROVE_COST = Cost("adapt", 4e-6, 10e-6, 0.02), Cost("improve", 1e-6, 3e-6, 0.005)
SMOOTH_COST = Cost("smooth", 0.4e-6, 1e-6, 0.002)
SMOOTH_WITH_METRIC_COST = Cost("smooth_in_metric", 1.2e-6, 3e-6, 0.002)
METRIC_COST = Cost("metric", 1.5e-6, 1.5e-6, 0.02)  # of `from_field`, the slowest
TRANSFER_COST = Cost("transfer", 5e-6, 5e-6, 0.02)
QUALITY_COST = Cost("quality", 0.15e-6, 0.15e-6, 0.002)  # nearly all of it to find how the cells are joined


@dataclass(frozen=True)
class Options:
    """See `planish.smooth`."""

    device: str = "auto"
    threads: int | None = None
    boundary: str = "slide"
    frozen: Any = None
    materials: str | None = None
    feature_angle: float | None = None
    tolerance: float | None = None
    projection: Projection | None = None
    geometry: Mesh | str | os.PathLike[str] | None = None
    max_deviation: float | Mapping[Any, float] | None = None
    stream: Any = None
    stretches: bool = False  # whether it makes cells that may be far thinner than a patch is long
    keeps_sizes: bool = False  # then, by default, it keeps the resolution of curved boundaries too

    def __post_init__(self) -> None:
        if self.boundary not in ("slide", "fixed"):
            raise PlanishError(f"boundary must be 'slide' or 'fixed', not {self.boundary!r}")
        if checked_number("feature_angle", self.angle, or_equal=True) > LARGEST_ANGLE:
            raise PlanishError(f"feature_angle must be from 0 to {LARGEST_ANGLE} degrees, not {self.angle!r}")
        for tag, length in self._deviations.items():
            checked_number("max_deviation" if tag is None else f"the max_deviation of {tag!r}", length)
        if not isinstance(self.geometry, Mesh | str | os.PathLike | None):
            raise PlanishError(f"geometry must be a Mesh or a path, not {type(self.geometry).__name__}")
        if self.tolerance is not None:
            checked_number("tolerance", self.tolerance)
        if self.projection is not None and not callable(self.projection):
            raise PlanishError(
                "projection must be a function from (n, d) points to the nearest points on the geometry"
            )

    @property
    def angle(self) -> float:
        return DEFAULT_ANGLE if self.feature_angle is None else self.feature_angle

    @property
    def _deviations(self) -> Mapping[Any, float]:
        given = self.max_deviation
        return given if isinstance(given, Mapping) else {} if given is None else {None: given}

    @property
    def general_deviation(self) -> float | None:
        return self._deviations.get(None)

    @property
    def deviations_by_tag(self) -> dict[Any, float]:
        return {tag: float(length) for tag, length in self._deviations.items() if tag is not None}

    def device_for(self, mesh: Mesh, cost: Cost, cells: float = 0.0) -> Device:
        """Where to work on a mesh, in a job that makes or reads this many `cells` if those are more."""
        shape = "triangle" if checked_mesh(mesh).cells.shape[1] == 3 else "tetrahedron"
        return choose_device(
            self.device,
            self.threads,
            data=mesh.points,
            stream=self.stream,
            core_seconds=getattr(cost, shape) * max(cells, len(mesh.cells)),
            launch_seconds=cost.launches,
            job=(cost.job, shape),
        )

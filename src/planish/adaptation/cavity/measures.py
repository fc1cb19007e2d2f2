"""What the operations judge by. Lengths are in the metric, and qualities are shapes."""

from planish.adaptation.tuning import VALID
from planish.compute import device_function
from planish.compute.primitives import sub
from planish.domain.working import Tables, squared_at
from planish.numerics.simplex import mean_length


@device_function
def least_acceptable(floor: float, keep: float, old_worst: float) -> float:
    """`floor` is always good enough; below it, the share `keep` of the old worst shape must remain."""
    return max(min(floor, keep * old_worst), VALID)


@device_function
def length_of(mesh: Tables, vertex: int, other: int) -> float:
    edge = sub(mesh.points[other], mesh.points[vertex])
    return mean_length(squared_at(mesh, vertex, edge), squared_at(mesh, other, edge))

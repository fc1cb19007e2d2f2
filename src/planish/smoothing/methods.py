"""The methods by name."""

from planish.domain.working import WorkingMesh
from planish.errors import PlanishError
from planish.numerics.simplex import shape_at
from planish.smoothing.laplacian import laplacian, neighbour_marks, search, smart_laplacian
from planish.smoothing.linf import linf
from planish.smoothing.newton import Tuning, newton
from planish.smoothing.patch import confirm_lipnikov
from planish.smoothing.sweeps import Method
from planish.smoothing.visit import confirm_shape

_BY_NEIGHBOURS = {
    "laplacian": (laplacian, confirm_shape),
    "smart-laplacian": (smart_laplacian, confirm_lipnikov),
    "smart-laplacian-search": (search, confirm_lipnikov),
    "linf": (linf, confirm_lipnikov),
}
METHODS = ("newton", *_BY_NEIGHBOURS)

# Mean ratios, for triangles and for tetrahedra.
KNEE = {2: 0.68, 3: 0.55}  # below which a cell's cost rises steeply
GUARD = {2: 0.6, 3: 0.5}  # below which no star's worst cell is made worse; guarding all lowers the mean
# See `Tuning`. Halving WAKE takes half as long again, for about 0.001 of mean quality on a generated mesh.
WAKE = {2: 0.015, 3: 0.025}
REST = 7e-4
EVENNESS = 0.3
STRIDE = 1.2


def check_method(method: str) -> str:
    if method not in METHODS:
        raise PlanishError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    return method


def newton_tuning(dimension: int, worst: float) -> Tuning:
    """`worst` is the least shape in the mesh, which must not fall even where it is good."""
    guard = max(shape_at(GUARD[dimension], dimension), worst * (1 + 1e-12))
    return Tuning(1 / shape_at(KNEE[dimension], dimension), guard, EVENNESS, WAKE[dimension], REST, STRIDE)


def method_for(name: str, work: WorkingMesh, worst: float) -> Method:
    if name == "newton":
        return Method(newton, confirm_shape, newton_tuning(work.dimension, worst))
    return Method(*_BY_NEIGHBOURS[name], neighbour_marks(work))

"""On an L-shape, whose corner spoils uniform meshes, `from_error` gives scikit-fem its optimal rate."""

import numpy as np
import pytest
import skfem
from skfem.helpers import dot, grad
from skfem.models import laplace

import planish

POWER = 2 / 3  # of the distance from the corner, with which the solution grows


def exact(x, y):
    """A harmonic function and its gradient. The missing quadrant is that of positive x and y."""
    z = -1j * (x + 1j * y)
    radius, angle = np.abs(z), np.angle(z * np.exp(-0.75j * np.pi)) + 0.75 * np.pi
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = -1j * POWER * radius ** (POWER - 1) * np.exp(1j * (POWER - 1) * angle)
    return radius**POWER * np.sin(POWER * angle), np.array([slope.imag, slope.real])


def solve(mesh, element):
    """The true error in the energy norm, and the residual estimate of it that a solver would have."""
    grid = skfem.MeshTri(np.ascontiguousarray(mesh.points.T), np.ascontiguousarray(mesh.cells.T))
    basis = skfem.Basis(grid, element, intorder=8)
    u = skfem.solve(*skfem.condense(laplace.assemble(basis), x=exact(*basis.doflocs)[0], D=basis.get_dofs()))
    misfit = skfem.Functional(lambda at: ((grad(at["u"]) - exact(*at.x)[1]) ** 2).sum(axis=0))
    sides = [skfem.InteriorFacetBasis(grid, element, side=side) for side in (0, 1)]
    jumps = skfem.Functional(lambda at: at.h * dot(grad(at["a"]) - grad(at["b"]), at.n) ** 2)
    on_facets = np.zeros(grid.nfacets)
    on_facets[sides[0].find] = jumps.elemental(sides[0], a=sides[0].interpolate(u), b=sides[1].interpolate(u))
    return np.sqrt(misfit.assemble(basis, u=basis.interpolate(u))), np.sqrt(on_facets[grid.t2f].sum(axis=0))


@pytest.mark.parametrize(("order", "element"), [(1, skfem.ElementTriP1()), (2, skfem.ElementTriP2())])
def test_the_error_falls_at_the_optimal_rate(order, element):
    grid = skfem.MeshTri.init_lshaped().refined(2)
    mesh, counts, errors = planish.Mesh(grid.p.T, grid.t.T), [], []
    for cells in 150 * 1.5 ** np.arange(13):
        error, indicator = solve(mesh, element)
        counts, errors = [*counts, len(mesh.cells)], [*errors, error]
        mesh = planish.adapt(mesh, planish.metric.from_error(mesh, indicator, cells=cells, order=order))
    rate = -np.polyfit(np.log(counts[-6:]), np.log(errors[-6:]), 1)[0]
    print(f"order {order}: rate {rate:.3f}, error {errors[-1]:.2e} with {counts[-1]} cells")
    assert rate > 0.95 * order / 2  # a uniform mesh has 1/3 with either

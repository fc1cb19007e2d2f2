"""Solve, adapt and solve again, on a problem with thin layers along two walls. Needs scikit-fem.

    python examples/boundary_layer.py

The equation is -ε²Δu + u = 0 on the unit square, with the wall values of u = exp(-x/ε) + exp(-y/ε). Only the
computed solution steers the mesh; the exact one measures the error.
"""

import numpy as np
import skfem
from skfem.models import laplace, mass

import planish

THICKNESS = 0.005  # ε


def exact(x, y):
    return np.exp(-x / THICKNESS) + np.exp(-y / THICKNESS)


def solve(mesh):
    """The solution with linear elements at the vertices, and its error in L2."""
    grid = skfem.MeshTri(np.ascontiguousarray(mesh.points.T), np.ascontiguousarray(mesh.cells.T))
    basis = skfem.Basis(grid, skfem.ElementTriP1(), intorder=6)
    matrix = THICKNESS**2 * laplace.assemble(basis) + mass.assemble(basis)
    solution = skfem.solve(*skfem.condense(matrix, x=exact(*grid.p), D=basis.get_dofs()))
    misfit = skfem.Functional(lambda at: (at["u"] - exact(*at.x)) ** 2)
    return solution, float(np.sqrt(misfit.assemble(basis, u=basis.interpolate(solution))))


def uniform(divisions):
    grid = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, divisions + 1)] * 2)
    return planish.Mesh(grid.p.T, grid.t.T)


def adapted(cells, rounds=5):
    mesh = uniform(16)
    for _ in range(rounds):
        solution, _ = solve(mesh)
        mesh = planish.adapt(mesh, planish.metric.from_field(mesh, solution, cells=cells))
    return mesh


def main(divisions=256, cells=2000):
    """The unknowns and the error, of a uniform mesh and of an adapted one."""
    results = {}
    for name, mesh in (("uniform", uniform(divisions)), ("adapted", adapted(cells))):
        unknowns, error = results[name] = len(mesh.points), solve(mesh)[1]
        print(f"{name}: {unknowns:6,} unknowns, error {error:.2e}")
    return results


if __name__ == "__main__":
    main()

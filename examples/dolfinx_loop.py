"""Solve, estimate and adapt with DOLFINx: `mpiexec -n 2 python dolfinx_loop.py`."""

import numpy as np
import ufl
from dolfinx import fem, la, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

from planish.bridges.dolfinx import adapt

CELLS, WALL = 3000, 1
DIRECT = {"petsc_options": {"ksp_type": "preonly", "pc_type": "lu"}, "petsc_options_prefix": "loop_"}


def integral(form):
    return MPI.COMM_WORLD.allreduce(fem.assemble_scalar(fem.form(form)))


domain = mesh.create_unit_square(MPI.COMM_WORLD, 32, 32, ghost_mode=mesh.GhostMode.shared_facet)
facets = mesh.locate_entities_boundary(domain, 1, lambda x: np.full(x.shape[1], True))
walls, before = mesh.meshtags(domain, 1, facets, WALL), None

for _ in range(4):
    # Poisson's equation, for a solution with a steep circular front
    x, space = ufl.SpatialCoordinate(domain), fem.functionspace(domain, ("Lagrange", 1))
    exact = ufl.tanh(60 * (ufl.dot(x, x) - 0.4))
    source, dx = -ufl.div(ufl.grad(exact)), ufl.dx(metadata={"quadrature_degree": 6})
    given = fem.Function(space)
    given.interpolate(fem.Expression(exact, space.element.interpolation_points))
    held = fem.dirichletbc(given, fem.locate_dofs_topological(space, 1, walls.find(WALL)))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    u = LinearProblem(ufl.dot(ufl.grad(u), ufl.grad(v)) * dx, source * v * dx, bcs=[held], **DIRECT).solve()
    error = integral(ufl.grad(u - exact) ** 2 * dx) ** 0.5
    change = integral((u - before) ** 2 * dx) ** 0.5 if before is not None else np.nan
    if MPI.COMM_WORLD.rank == 0:
        print(f"{domain.topology.index_map(2).size_global} cells: error {error:.3f}, change {change:.4f}")

    # The residual estimate of each cell's squared error
    cellwise = fem.functionspace(domain, ("DG", 0))
    w, h, n = ufl.TestFunction(cellwise), ufl.CellDiameter(domain), ufl.FacetNormal(domain)
    residual = h**2 * source**2 * w * dx + ufl.avg(h) * ufl.jump(ufl.grad(u), n) ** 2 * ufl.avg(w) * ufl.dS
    squares, size = fem.Function(cellwise), fem.Function(cellwise)
    fem.assemble_vector(squares.x.array, fem.form(residual))
    squares.x.scatter_reverse(la.InsertMode.add)
    squares.x.scatter_forward()

    # Sizes that spread it evenly over so many cells, each of the area 0.433 h²
    density = ufl.sqrt(squares + 1e-12) / ufl.CellVolume(domain)
    wanted = ufl.sqrt(integral(density * dx) / (0.433 * CELLS * density))
    size.interpolate(fem.Expression(wanted, cellwise.element.interpolation_points))
    domain, walls, before = adapt(domain, size, tags=walls, functions=u, max_size=0.2, gradation=1.5)

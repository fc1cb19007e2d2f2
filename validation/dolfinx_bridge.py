"""Runs in DOLFINx's own environment, on any number of ranks."""

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

import planish
from planish.bridges.dolfinx import adapt

WORLD = MPI.COMM_WORLD


def measure(domain, tags, value):
    """The length, area or volume of the entities with a tag; or the number of such points."""
    own = tags.find(value)
    own = own[own < domain.topology.index_map(tags.dim).size_local]
    domain.topology.create_connectivity(domain.topology.dim, tags.dim)
    corners = domain.geometry.x[mesh.entities_to_geometry(domain, tags.dim, own).reshape(-1, tags.dim + 1)]
    spokes = corners[:, 1:] - corners[:, :1]
    return WORLD.allreduce(np.sqrt(np.linalg.det(spokes @ spokes.mT)).sum() / [1, 1, 2, 6][tags.dim])


def tagged(domain, dimension, where, value):
    domain.topology.create_connectivity(dimension, domain.topology.dim)
    return mesh.meshtags(domain, dimension, mesh.locate_entities(domain, dimension, where), value)


def filled(space, formula):
    function = fem.Function(space)
    function.interpolate(formula)
    return function


def assert_holds(function, formula):
    np.testing.assert_allclose(function.x.array, filled(function.function_space, formula).x.array, atol=1e-9)


def tags_and_functions_come_across(top, ghosts):
    create = mesh.create_unit_square if top == 2 else mesh.create_unit_cube
    domain = create(WORLD, *[4] * top, ghost_mode=ghosts)
    tags = [
        tagged(domain, top, lambda x: x[0] < 0.51, 3),
        tagged(domain, top, lambda x: x[1] < 0.26, 4),
        tagged(domain, top - 1, lambda x: np.isclose(x[0], 1), 5),
        tagged(domain, top - 1, lambda x: np.isclose(x[1], 0.75), 6),
        tagged(domain, 1, lambda x: np.isclose(x[0], 0.75) & np.isclose(x[2], 0.5 * (top == 3)), 7),
        tagged(domain, 0, lambda x: np.isclose(x[:top], 0.25).all(axis=0), 8),
        tagged(domain, top - 1, lambda x: x[0] > 2, 9),
    ]
    formulas = [
        (("Lagrange", 3), lambda x: x[0] ** 3 - x[0] * x[1]),
        (("Lagrange", 2, (top,)), lambda x: x[:top] ** 2),
        (("DG", 0), lambda x: 1.0 * (x[0] < 0.5)),
        (("N1curl", 2), lambda x: x[:top][::-1] + 1),
    ]
    functions = [filled(fem.functionspace(domain, element), formula) for element, formula in formulas]
    parts = [basix.ufl.element("Lagrange", domain.basix_cell(), degree) for degree in (2, 1)]
    mixed = fem.Function(fem.functionspace(domain, basix.ufl.mixed_element(parts)), name="mixed")
    mixed.sub(0).interpolate(lambda x: x[0] ** 2)
    mixed.sub(1).interpolate(lambda x: x[1])
    size = filled(
        fem.functionspace(domain, ("Lagrange", 1)), lambda x: (0.025 if top == 2 else 0.12) * (1 + x[0])
    )

    new, new_tags, new_functions = adapt(domain, size, tags=tags, functions=[*functions, mixed], threads=1)
    count = new.topology.index_map(top)
    assert abs(count.size_global / new.summary.predicted_cells - 1) < 0.2
    assert (count.num_ghosts > 0) == (ghosts != mesh.GhostMode.none and WORLD.size > 1)
    for value, (old, each) in enumerate(zip(tags, new_tags, strict=True), 3):
        assert np.isclose(measure(new, each, value), measure(domain, old, value)), value
        assert set(each.values) <= {value} and each.values.dtype == old.values.dtype
    for function, (_, formula) in zip(new_functions, formulas, strict=False):
        assert_holds(function, formula)
    assert new_functions[-1].name == "mixed"
    assert_holds(new_functions[-1].sub(0).collapse(), lambda x: x[0] ** 2)
    assert_holds(new_functions[-1].sub(1).collapse(), lambda x: x[1])


def a_curved_wall_grows_and_does_not_drift():
    domain = mesh.create_rectangle(WORLD, [[1, 0], [2, np.pi / 2]], [4, 8])
    radius, angle = domain.geometry.x[:, :2].T.copy()
    domain.geometry.x[:, :2] = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    function = filled(fem.functionspace(domain, ("Lagrange", 1)), lambda x: 5 + x[0])
    for size in (0.05, 0.3, 0.04):
        tensor = filled(
            fem.functionspace(domain, ("Lagrange", 1, (2, 2))),
            lambda x, size=size: np.outer([size**-2, 0, 0, 2 * size**-2], np.ones(x.shape[1])),
        )
        domain, _, function = adapt(domain, tensor, functions=function, threads=1)
        assert_holds(function, lambda x: 5 + x[0])
    area = WORLD.allreduce(fem.assemble_scalar(fem.form(1 * ufl.dx(domain))))
    assert abs(area / (0.75 * np.pi) - 1) < 2e-4


def other_cells_are_refused():
    try:
        adapt(mesh.create_unit_square(WORLD, 4, 4, mesh.CellType.quadrilateral), 0.1)
    except planish.PlanishError as error:
        assert "quadrilateral" in str(error)
    else:
        raise AssertionError("quadrilaterals were adapted")


tags_and_functions_come_across(2, mesh.GhostMode.shared_facet)
tags_and_functions_come_across(3, mesh.GhostMode.none)
a_curved_wall_grows_and_does_not_drift()
other_cells_are_refused()

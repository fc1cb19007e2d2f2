"""Second-order meshes of curved solids, what must hold of their nodes, and what Gmsh says of them."""

from dataclasses import replace

import numpy as np
from gmsh_opinion import running_gmsh
from invariants import facets_of
from round_shapes import ball

import planish
from planish.mesh.blocks import MID_EDGES

TYPES = {3: 9, 4: 11}  # Gmsh's, by the number of corners


def _drilled(occ, draw):
    radius = draw(0.08, 0.2)
    bore = occ.addCylinder(radius + draw(0.02, 0.3), 0.5, 0, 0, 0, 0.4, radius)
    occ.cut([(3, occ.addBox(0, 0, 0, 1, 1, 0.4))], [(3, bore)])


def _tube(occ, draw):
    inner = occ.addCylinder(0, 0, 0, 0, 0, 0.6, draw(0.4, 0.47))
    occ.cut([(3, occ.addCylinder(0, 0, 0, 0, 0, 0.6, 0.5))], [(3, inner)])


def _filleted(occ, draw):
    block = occ.addBox(0, 0, 0, 1, 0.8, 0.6)
    occ.fillet([block], [tag for _, tag in occ.getEntities(1)], [draw(0.1, 0.25)])


def _cross_drilled(occ, draw):
    hole = occ.addCylinder(-1, draw(0, 0.05), 0.5, 2, 0, 0, draw(0.1, 0.22))
    occ.cut([(3, occ.addCylinder(0, 0, 0, 0, 0, 1, 0.35))], [(3, hole)])


def _inclusion(occ, draw):
    ball = occ.addSphere(0.5, 0.5, draw(0.4, 0.5), draw(0.2, 0.36))
    occ.fragment([(3, occ.addBox(0, 0, 0, 1, 1, 1))], [(3, ball)])


def _plate(occ, draw):
    radius = draw(0.1, 0.3)
    hole = occ.addDisk(radius + draw(0.01, 0.2), 0.5, 0, radius, radius)
    occ.cut([(2, occ.addRectangle(0, 0, 0, 1, 1, roundedRadius=0.2))], [(2, hole)])


SOLIDS = {
    "ball": lambda occ, draw: occ.addSphere(0, 0, 0, 0.5),
    "torus": lambda occ, draw: occ.addTorus(0, 0, 0, 0.4, draw(0.12, 0.25)),
    "cone": lambda occ, draw: occ.addCone(0, 0, 0, 0, 0, draw(0.5, 1), 0.5, 0),
    "drilled": _drilled,
    "tube": _tube,
    "filleted": _filleted,
    "cross-drilled": _cross_drilled,
    "inclusion": _inclusion,
    "plate": _plate,
}


def meshed(folder, name, size, seed=0, dimension=3):
    """About 1 across, in proportions drawn from `seed`. Gmsh leaves the cells that fold as they are."""
    with running_gmsh() as gmsh:
        SOLIDS[name](gmsh.model.occ, np.random.default_rng(seed).uniform)
        gmsh.model.occ.synchronize()
        gmsh.option.setNumber("Mesh.MeshSizeMax", size)
        gmsh.option.setNumber("Mesh.MeshSizeFromPoints", 0)
        gmsh.model.mesh.generate(dimension)
        gmsh.model.mesh.setOrder(2)
        gmsh.write(str(folder / "solid.msh"))
    return planish.read(folder / "solid.msh")


def bare(mesh):
    """Without what the file says of the CAD model, as a solver's deck has it."""
    tags = mesh.cell_data["gmsh:geometrical"]
    return planish.Mesh(mesh.points, mesh.cells, mid_nodes=mesh.mid_nodes, tags=tags)


def gmsh_jacobians(mesh, measure="minSJ"):
    """For each cell; by default the least Bézier coefficient of its Jacobian, over the straight cell's."""
    rows, corners = np.hstack([mesh.cells, mesh.mid_nodes]), mesh.cells.shape[1]
    rows = rows[:, [*range(8), 9, 8]] if corners == 4 else rows
    points, numbers = np.pad(mesh.points, ((0, 0), (0, 3 - mesh.points.shape[1]))), np.arange(len(rows)) + 1
    with running_gmsh() as gmsh:
        entity = gmsh.model.addDiscreteEntity(corners - 1)
        gmsh.model.mesh.addNodes(corners - 1, entity, np.arange(len(points)) + 1, points.ravel())
        gmsh.model.mesh.addElementsByType(entity, TYPES[corners], numbers, rows.ravel() + 1)
        return gmsh.model.mesh.getElementQualities(numbers, measure)


def ends_of(rows):
    """For each mid-side node of these elements, the ends of its edge."""
    corners = rows.shape[1]
    return rows[:, MID_EDGES[: corners * (corners - 1) // 2]]


def offsets(mesh):
    return mesh.points[mesh.mid_nodes] - mesh.points[ends_of(mesh.cells)].mean(axis=2)


def wall_nodes(mesh):
    """The corners and the mid-side nodes of the boundary."""
    facets, numbers, counts = facets_of(mesh.cells)
    cells, far = np.nonzero(counts[numbers] == 1)
    on_facet = (MID_EDGES[: mesh.mid_nodes.shape[1]] != far[:, None, None]).all(axis=2)
    return np.union1d(mesh.mid_nodes[cells][on_facet], facets[counts == 1])


def round_ball(divisions, dimension):
    """The unit disc or ball, with all the nodes of its boundary on the sphere."""
    mesh = ball(divisions, dimension).with_order(2)
    points, wall = mesh.points.copy(), wall_nodes(mesh)
    points[wall] /= np.linalg.norm(points[wall], axis=1, keepdims=True)
    return replace(mesh, points=points)


def check_nodes(mesh, spare=0):
    """Each edge has one node of its own, in listed elements too. `spare` points are in no cell."""
    pairs = [
        (mesh.cells, mesh.mid_nodes),
        (mesh.facets, mesh.facet_mid_nodes),
        (mesh.edges, mesh.edge_mid_nodes),
    ]
    rows = [np.dstack([np.sort(ends_of(a)), b]).reshape(-1, 3) for a, b in pairs if b is not None]
    named = np.unique(np.vstack(rows), axis=0)
    assert len(named) == len(np.unique(named[:, :2], axis=0)) == len(np.unique(named[:, 2]))
    assert len(mesh.points) == len(np.unique(mesh.cells)) + len(np.unique(mesh.mid_nodes)) + spare

"""Flows for SU2: their first meshes, their settings, and their forces on far finer meshes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import workloads
from rounds import read_settings

import planish
from planish.mesh.mesh import Group

EXAMPLE = Path(__file__).parents[1] / "examples" / "su2"
EULER, RANS = (read_settings(EXAMPLE / name) for name in ("euler.cfg", "rans.cfg"))
RANS |= {"CFL_ADAPT_PARAM": "( 0.5, 1.2, 10, 50 )", "ITER": 2000}  # quicker, and stable on the RAE 2822


class Case(NamedTuple):
    file: str | None  # in the folder of real meshes
    wall: str
    settings: dict
    counts: tuple  # for each round
    reference: tuple | None = None  # lift and drag, by `su2_forces.py`: its last uniform mesh, or its tip
    geometry: str | None = None

    def mesh(self, folder):
        return planish.read(folder / self.file) if self.file else cylinder_mesh()

    def error(self, forces):
        """Of the force as a vector, over the reference's."""
        return np.hypot(*np.subtract((forces.lift, forces.drag), self.reference)) / np.hypot(*self.reference)


def cylinder_mesh(far=30.0, grading=0.07):
    """By Gmsh, round a cylinder of unit diameter. Sizes are in proportion to the distance from its axis."""
    import gmsh

    workloads.start_gmsh(gmsh)
    occ = gmsh.model.occ
    circles = [occ.addCircle(0, 0, 0, radius) for radius in (far, 0.5)]
    occ.addPlaneSurface([occ.addCurveLoop([circle]) for circle in circles])
    occ.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.model.mesh.setSizeCallback(lambda dimension, tag, x, y, z, size: grading * np.hypot(x, y))
    gmsh.model.mesh.generate(2)
    points, cells = workloads.from_gmsh(gmsh, 2)
    gmsh.finalize()
    sides = np.sort(np.stack([cells, np.roll(cells, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    sides, counts = np.unique(sides, axis=0, return_counts=True)
    facets = sides[counts == 1]
    tags = 1 + (np.hypot(*points[facets[:, 0]].T) > 1)
    groups = Group("cylinder", 1, 1), Group("farfield", 1, 2)
    return planish.Mesh(points, cells, facets=facets, facet_tags=tags, groups=groups)


def markers(kind, walls, far):
    value = f"( {walls}, 0 )" if kind == "HEATFLUX" else f"( {walls} )"
    return {f"MARKER_{kind}": value, "MARKER_MONITORING": f"( {walls} )", "MARKER_FAR": f"( {far} )"}


LAMINAR = {key: value for key, value in RANS.items() if "TURB" not in key} | {
    "SOLVER": "NAVIER_STOKES",
    "MACH_NUMBER": 0.1,
    "AOA": 0,
    "REYNOLDS_NUMBER": 40,
    "SLOPE_LIMITER_FLOW": "NONE",
    "NUM_METHOD_GRAD": "WEIGHTED_LEAST_SQUARES",
    "CFL_NUMBER": 100,
    "CFL_ADAPT_PARAM": "( 0.8, 2, 100, 1e4 )",
    "NEWTON_KRYLOV": "YES",  # without it, the iteration diverges on the stretched cells of the near wake
    "NEWTON_KRYLOV_IPARAM": "( 0, 0, 1 )",
    "NEWTON_KRYLOV_DPARAM": "( 0, 0, 0, 1e-5 )",
    "LINEAR_SOLVER_ITER": 25,
    "CONV_FIELD": "DRAG",
    "CONV_CAUCHY_ELEMS": 8,
    "CONV_STARTITER": 10,
    "ITER": 200,
}
WING = {"MACH_NUMBER": 0.84, "AOA": 3.06, "REF_AREA": 1.1532, "MARKER_SYM": "( tag_2 )"}
WING |= {"CFL_ADAPT_PARAM": "( 0.5, 1.5, 5, 300 )", "CONV_CAUCHY_EPS": 5e-5, "ITER": 400}
WING_TAGS = ", ".join(f"tag_{tag}" for tag in range(3, 13))

CASES = {
    "cylinder": Case(
        None,
        "cylinder",
        LAMINAR | markers("HEATFLUX", "cylinder", "farfield"),
        (1200, 1200, 4000, 4000, 12000, 12000),
        (0.0, 1.538),
    ),
    "naca0012": Case(
        "naca0012_inv.su2", "airfoil", EULER, (*[3100] * 4, 10000, 10000, 30000, 30000), (0.3291, 0.02148)
    ),
    "rae2822": Case(
        "rae2822_turb.su2",
        "AIRFOIL",
        RANS | markers("HEATFLUX", "AIRFOIL", "FARFIELD"),
        (24000,) * 3,
        (0.7470, 0.01314),
    ),
    "onera_m6": Case(
        "onera_m6.meshb",
        WING_TAGS,
        EULER | WING | markers("EULER", WING_TAGS, "tag_1"),
        (40000, 50000, 60000, 80000, 100000),
        geometry="onera_m6.step",
    ),
}

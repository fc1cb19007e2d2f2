"""Loaded parts as decks for CalculiX, from Gmsh's default meshes. Lengths are in mm, and forces in N."""

import re
import warnings

import numpy as np
from gmsh_opinion import running_gmsh

import planish

STEEL = "*MATERIAL, NAME=steel\n*ELASTIC\n210000., 0.3\n"
ALUMINIUM = "*MATERIAL, NAME=aluminium\n*ELASTIC\n70000., 0.33\n"


def step(supports, loads, support):
    return (
        f"*STEP\n*STATIC\n*BOUNDARY\n{supports}\n{loads}\n*NODE FILE\nU\n*EL FILE\nS\n"
        f"*NODE PRINT, NSET={support}, TOTALS=ONLY\nRF\n*EL PRINT, ELSET=all, TOTALS=ONLY\nELSE\n*END STEP\n"
    )


def plate_with_bore(occ):
    """An eighth of a plate in tension. The stress peaks in the bore, at (0, 5, 0)."""
    occ.cut([(3, occ.addBox(0, 0, 0, 50, 25, 5))], [(3, occ.addCylinder(0, 0, -1, 0, 0, 7, 5))])
    boxes = {
        (3, "all"): (0, 0, 0, 50, 25, 5),
        (2, "x0"): (0, 0, 0, 0, 25, 5),
        (2, "y0"): (0, 0, 0, 50, 0, 5),
        (2, "z0"): (0, 0, 0, 50, 25, 0),
        (2, "pulled"): (50, 0, 0, 50, 25, 5),
    }
    model = STEEL + "*SOLID SECTION, ELSET=all, MATERIAL=steel\n"
    return boxes, model + step("x0, 1\ny0, 2\nz0, 3", "*DSLOAD\npulled, P, -100.", "x0")


def bracket(occ):
    """A steel foot and stub with fillets between them, and an aluminium arm with a pressure on its end."""
    body = occ.fuse([(3, occ.addBox(0, 0, -30, 20, 30, 60))], [(3, occ.addBox(20, 0, -5, 70, 30, 10))])[0]
    occ.synchronize()
    roots = [occ.getEntitiesInBoundingBox(19, -1, z - 1, 21, 31, z + 1, 1)[0][1] for z in (-5, 5)]
    body = occ.fillet([body[0][1]], roots, [4])
    arm = occ.intersect(body, [(3, occ.addBox(60, -1, -6, 40, 32, 12))], removeObject=False)[0]
    occ.fragment(body, arm)
    boxes = {
        (3, "foot"): (0, 0, -30, 60, 30, 30),
        (3, "arm"): (60, 0, -5, 90, 30, 5),
        (2, "wall"): (0, 0, -30, 0, 30, 30),
        (2, "pressed"): (60, 0, 5, 90, 30, 5),
    }
    model = f"*ELSET, ELSET=all\nfoot, arm\n{STEEL}{ALUMINIUM}"
    model += "*SOLID SECTION, ELSET=foot, MATERIAL=steel\n*SOLID SECTION, ELSET=arm, MATERIAL=aluminium\n"
    return boxes, model + step("wall, 1, 3", "*DSLOAD\npressed, P, 1.", "wall")


def write_deck(part, path, order, size=None):
    """planish turns Gmsh's named faces into node sets and surfaces. `size` is a length or a function."""
    with running_gmsh() as gmsh:
        boxes, rest = part(gmsh.model.occ)
        gmsh.model.occ.synchronize()
        for (dimension, name), box in boxes.items():
            inside = gmsh.model.getEntitiesInBoundingBox(*np.add(box, [-0.01] * 3 + [0.01] * 3), dimension)
            gmsh.model.addPhysicalGroup(dimension, [tag for _, tag in inside], name=name)
        if callable(size):
            gmsh.model.mesh.setSizeCallback(lambda _, __, x, y, z, own: min(own, size(x, y, z)))
        elif size:
            gmsh.option.setNumber("Mesh.MeshSizeMin", size)
            gmsh.option.setNumber("Mesh.MeshSizeMax", size)
        gmsh.model.mesh.generate(3)
        gmsh.model.mesh.setOrder(order)
        gmsh.write(str(path.with_suffix(".msh")))
    with warnings.catch_warnings(action="ignore", category=planish.io.FormatWarning):
        planish.write(path, planish.read(path.with_suffix(".msh")))
    path.write_text(path.read_text() + rest)
    return path


def totals(deck):
    """The strain energy and the reaction force that CalculiX has printed."""
    text = deck.with_suffix(".dat").read_text()
    energy, force = (re.search(rf"total {what}.*\n\s*(.*)", text)[1] for what in ("internal energy", "force"))
    return float(energy), np.array(force.split(), float)

"""Solve, adapt and solve again, on a plate with a bore. Needs Gmsh, and CalculiX's `ccx` on the PATH.

    python examples/calculix_loop.py FOLDER

Gmsh meshes an eighth of the plate once, with its default sizes. Each later deck comes from the one before.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import gmsh

import planish

JOB = """*MATERIAL, NAME=steel
*ELASTIC
210000., 0.3
*SOLID SECTION, ELSET=plate, MATERIAL=steel
*STEP
*STATIC
*BOUNDARY
x0, 1
y0, 2
z0, 3
*DSLOAD
end, P, -100.
*EL FILE
S
*END STEP
"""
FACES = {"x0": (0, 0), "y0": (1, 0), "z0": (2, 0), "end": (0, 50)}  # an axis, and the place along it


def write_first_deck(deck):
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    occ = gmsh.model.occ
    solids, _ = occ.cut([(3, occ.addBox(0, 0, 0, 50, 25, 5))], [(3, occ.addCylinder(0, 0, 0, 0, 0, 5, 5))])
    occ.synchronize()
    gmsh.model.addPhysicalGroup(3, [tag for _, tag in solids], name="plate")
    for name, (axis, place) in FACES.items():
        faces = [
            tag for _, tag in occ.getEntities(2) if abs(occ.getCenterOfMass(2, tag)[axis] - place) < 1e-6
        ]
        gmsh.model.addPhysicalGroup(2, faces, name=name)
    gmsh.model.mesh.generate(3)
    gmsh.model.mesh.setOrder(2)
    gmsh.write(str(deck.with_suffix(".msh")))
    gmsh.finalize()
    with warnings.catch_warnings(action="ignore"):  # that the named faces become node sets and surfaces
        planish.write(deck, planish.read(deck.with_suffix(".msh")))
    deck.write_text(deck.read_text() + JOB)


def solve(deck):
    subprocess.run(["ccx", deck.stem], cwd=deck.parent, check=True, stdout=subprocess.DEVNULL)
    return planish.read(deck, solution=deck.with_suffix(".frd"))


def main(folder, cells=4000, rounds=3):
    """The peak stress on each mesh."""
    folder.mkdir(parents=True, exist_ok=True)
    write_first_deck(folder / "plate0.inp")
    peaks = []
    for number in range(rounds + 1):
        mesh = solve(folder / f"plate{number}.inp")
        peaks.append(mesh.point_data["STRESS"][:, 0].max())
        print(f"{len(mesh.cells):6,} cells: peak stress {peaks[-1]:.1f} MPa")
        if number < rounds:
            metric = planish.metric.from_error(mesh, planish.metric.stress_error(mesh), cells=cells)
            planish.write(folder / f"plate{number + 1}.inp", planish.adapt(mesh, metric))
    return peaks


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/plate"))

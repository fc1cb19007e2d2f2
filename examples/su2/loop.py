"""Solve with SU2, adapt to the Mach number and restart, with more and more cells; then plot the outcome.

    python examples/su2/loop.py build/su2 [--viscous] [--cells 3000 3000 6000]

It needs SU2_CFD on the PATH, and Matplotlib.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from aerofoil import o_grid
from matplotlib.figure import Figure
from rounds import on_path, read_settings, run_rounds

import planish

INVISCID_COUNTS = 3000, 3000, 3000, 6000, 6000, 12000, 12000, 24000
VISCOUS_COUNTS = 24000, 24000, 24000, 48000
FIRST_HEIGHT = 1e-5  # y+ is about 2 there


def plot(folder, results):
    last = folder / str(len(results) - 1)
    mesh = planish.read(last / "mesh.su2", solution=last / "flow.vtu")
    figure = Figure(figsize=(12, 6), layout="constrained")
    panels = figure.subplot_mosaic([["mesh", "lift"], ["mesh", "drag"]], width_ratios=(3, 2))
    colours = panels["mesh"].tripcolor(*mesh.points.T, mesh.cells, mesh.point_data["Mach"], shading="gouraud")
    panels["mesh"].triplot(*mesh.points.T, mesh.cells, color="black", linewidth=0.15)
    panels["mesh"].set(xlim=(-0.3, 1.4), ylim=(-0.55, 0.95), aspect=1, title=f"{len(mesh.cells):,} cells")
    figure.colorbar(colours, ax=panels["mesh"], label="Mach")
    for name in ("lift", "drag"):
        cells, values = zip(*((forces.cells, getattr(forces, name)) for forces in results), strict=True)
        panels[name].semilogx(cells[:1], values[:1], "s", label="first mesh")
        panels[name].semilogx(cells[1:], values[1:], "o-", label="adapted")
        panels[name].set(xlabel="cells", ylabel=f"{name} coefficient")
        panels[name].minorticks_off()
        ticks = np.geomspace(min(cells), max(cells), 4).round(-2)
        panels[name].set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    panels["lift"].legend()
    figure.savefig(folder / "loop.png", dpi=130)
    print(f"wrote {folder / 'loop.png'}")


def main(folder, viscous=False, counts=None, run=on_path):
    mesh = planish.adapt(o_grid(), first_layer={"airfoil": FIRST_HEIGHT}) if viscous else o_grid()
    settings = read_settings(Path(__file__).with_name("rans.cfg" if viscous else "euler.cfg"))
    results = run_rounds(
        folder, mesh, settings, counts or (VISCOUS_COUNTS if viscous else INVISCID_COUNTS), run
    )
    plot(folder, results)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new folder for the rounds and the picture")
    parser.add_argument("--viscous", action="store_true", help="solve the RANS equations")
    parser.add_argument("--cells", type=int, nargs="+", help="the count for each round")
    options = parser.parse_args()
    if not shutil.which("SU2_CFD"):
        parser.error("SU2_CFD is not on the PATH; conda-forge has it in the package su2")
    if (options.folder / "0").exists():
        parser.error(f"{options.folder} has the rounds of an earlier run; remove it, or name another")
    main(options.folder, options.viscous, options.cells)

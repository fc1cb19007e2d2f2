"""One run of SU2, and the command that makes the next mesh. Each round has a folder of its own."""

import csv
import subprocess
import sys
from typing import NamedTuple

import planish

FILES = {
    "MESH_FILENAME": "mesh.su2",
    "SOLUTION_FILENAME": "solution",
    "READ_BINARY_RESTART": "NO",
    "RESTART_FILENAME": "restart",
    "VOLUME_FILENAME": "flow",
    "OUTPUT_FILES": "( RESTART_ASCII, PARAVIEW )",
    "HISTORY_OUTPUT": "( ITER, RMS_RES, AERO_COEFF )",
}


class Forces(NamedTuple):
    cells: int  # a quad counts as two
    lift: float
    drag: float
    converged: bool


def read_settings(path):
    lines = (line.partition("=") for line in path.read_text("utf-8").splitlines() if not line.startswith("%"))
    return {key.strip(): value.strip() for key, _, value in lines if key}


def on_path(*command, cwd):
    with open(cwd / "su2.log", "w") as log:
        subprocess.run(command, cwd=cwd, stdout=log, stderr=log, check=True)


def solve(folder, settings, run=on_path):
    """On the folder's mesh.su2, from its solution.csv if it has one."""
    settings = settings | FILES | {"RESTART_SOL": "YES" if (folder / "solution.csv").exists() else "NO"}
    (folder / "su2.cfg").write_text("".join(f"{key}= {value}\n" for key, value in settings.items()), "utf-8")
    run("SU2_CFD", "su2.cfg", cwd=folder)
    with open(folder / "history.csv", newline="") as file:
        history = list(csv.DictReader(file, skipinitialspace=True))
    last = {key.strip(): float(value) for key, value in history[-1].items()}
    cells = len(planish.read(folder / "mesh.su2").to_simplices().cells)
    return Forces(cells, last["CL"], last["CD"], len(history) < int(settings["ITER"]))


def adapt(folder, onward, cells, *options):
    """From one folder's results to the next one's mesh and solution. Returns what the command printed."""
    onward.mkdir(parents=True)
    command = ["planish", "adapt", folder / "mesh.su2", onward / "mesh.su2"]
    command += ["--solution", folder / "restart.csv", "--solution", folder / "flow.vtu"]
    command += ["--field", "Mach", "--cells", cells, "--to-simplices"]
    command += ["--write-solution", onward / "solution.csv", *options]
    words = [sys.executable, "-m", *map(str, command)]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_rounds(folder, mesh, settings, counts, run=on_path, options=()):
    """The forces on the first mesh, and on one for each count."""
    (folder / "0").mkdir(parents=True)
    planish.write(folder / "0" / "mesh.su2", mesh)
    results = []
    for turn, cells in enumerate([None, *counts]):
        if turn:
            adapt(folder / str(turn - 1), folder / str(turn), cells, *options)
        results.append(forces := solve(folder / str(turn), settings, run))
        remark = "" if forces.converged else " (not converged)"
        print(f"{turn}: {forces.cells:,} cells, lift {forces.lift:.4f}, drag {forces.drag:.5f}{remark}")
    return results

"""One command is a whole round: SU2 reads the mesh and the restart that it writes, and goes on from there."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from solid_shapes import boxes, signed_sizes
from su2_samples import pressure

import planish

# A supersonic stream meets a ramp, and so has an oblique shock.
SETTINGS = {
    "MACH_NUMBER": 2,
    "REF_DIMENSIONALIZATION": "FREESTREAM_PRESS_EQ_ONE",
    "MARKER_FAR": "(inlet)",
    "MARKER_SUPERSONIC_OUTLET": "(outlet)",
    "MARKER_EULER": "(wall)",
    "CONV_NUM_METHOD_FLOW": "ROE",
    "MUSCL_FLOW": "NO",
    "CFL_NUMBER": 10,
    "LINEAR_SOLVER_PREC": "ILU",
    "CONV_RESIDUAL_MINVAL": -7,
    "CONV_FIELD": "RMS_DENSITY",
    "OUTPUT_FILES": "(RESTART, RESTART_ASCII, PARAVIEW)",
    "RESTART_FILENAME": "restart",
    "SOLUTION_FILENAME": "solution",
    "VOLUME_FILENAME": "flow",
    "ITER": 200,
}
EULER = {"SOLVER": "EULER"}
RANS = {"SOLVER": "RANS", "KIND_TURB_MODEL": "SA", "CONV_NUM_METHOD_TURB": "SCALAR_UPWIND"}
RANS |= {"REYNOLDS_NUMBER": 1e5, "WRT_RESTART_COMPACT": "NO"}


def ramp(shape):
    mesh = boxes(shape, mixed=len(shape) == 3)
    points, (x, y) = mesh.points.copy(), mesh.points.T[:2]
    points[:, 1] += 0.18 * np.maximum(x - 0.25, 0) * (1 - y)
    blocks = [
        block._replace(tags=None, data={}) if block is mesh.blocks[0] else block for block in mesh.blocks
    ]
    return replace(mesh, points=points, point_data={}, blocks=blocks)


def solve(su2, folder, settings):
    """The residuals of the density, as powers of ten."""
    (folder / "flow.cfg").write_text(
        "".join(f"{key}= {value}\n" for key, value in (SETTINGS | settings).items())
    )
    assert "non-physical" not in su2("SU2_CFD", "flow.cfg", cwd=folder).lower()
    heading, *rows = (folder / "history.csv").read_text().splitlines()
    return np.loadtxt(rows, delimiter=",", ndmin=2)[
        :, heading.replace(" ", "").split(",").index('"rms[Rho]"')
    ]


@pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")
@pytest.mark.parametrize(
    "shape, physics, cells, read, written",
    [
        ((32, 32), EULER, 3000, "csv", "csv"),
        ((32, 32), RANS, 3000, "dat", "dat"),
        ((12, 11, 4), EULER, 8000, "csv", "dat"),
    ],
)
def test_su2_restarts_from_what_one_command_wrote(solver, tmp_path, shape, physics, cells, read, written):
    su2 = solver("su2")
    planish.write(tmp_path / "mesh.su2", ramp(shape))
    assert solve(su2, tmp_path, physics | {"MESH_FILENAME": "mesh.su2"})[-1] < -7
    columns = list(planish.read(tmp_path / "mesh.su2", solution=tmp_path / f"restart.{read}").point_data)

    words = (
        f"adapt mesh.su2 next.su2 --solution restart.{read} --solution flow.vtu --field Mach --cells {cells}"
    )
    words += f" --to-simplices --write-solution solution.{written}"
    command = [sys.executable, "-m", "planish", *words.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    mesh = planish.read(tmp_path / "next.su2", solution=tmp_path / f"solution.{written}")
    fields = mesh.point_data
    assert list(fields) == columns and list(mesh.names) == ["inlet", "outlet", "wall"]
    assert not mesh.blocks and signed_sizes(mesh).min() > 0
    assert min(fields["Density"].min(), fields["Energy"].min(), pressure(fields).min()) > 0

    # After a step of no length, SU2 writes the state that it has read, but for what walls impose.
    again = physics | {"MESH_FILENAME": "next.su2", "RESTART_SOL": "YES"}
    again["READ_BINARY_RESTART"] = "YES" if written == "dat" else "NO"
    solve(su2, tmp_path, again | {"ITER": 1, "CFL_NUMBER": 1e-12})
    echoed = planish.read(tmp_path / "next.su2", solution=tmp_path / "restart.dat").point_data
    inner = np.setdiff1d(mesh.cells, mesh.facets)
    for name in columns[: len(shape) + 2 + (physics is RANS)]:
        np.testing.assert_allclose(echoed[name][inner], fields[name][inner], atol=1e-10)

    restarted = solve(su2, tmp_path, again)
    afresh = solve(su2, tmp_path, again | {"RESTART_SOL": "NO"})
    assert restarted[-1] < -7 and len(restarted) < len(afresh)

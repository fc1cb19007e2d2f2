from dataclasses import replace

import numpy as np
import pytest
from format_samples import ENCODINGS, round_trip
from gmsh_opinion import running_gmsh
from solid_shapes import boxes, signed_sizes

from planish import read
from planish.io.evidence import whole_entities

SAMPLES = {"quads": lambda: boxes((4, 2)), "hexahedra": lambda: boxes((2, 2, 2))}
SAMPLES["mixed"] = lambda: boxes((2, 2, 2), mixed=True)
NAMES = [name for key, (name, options) in ENCODINGS.items() if not options and key not in ("obj", "abaqus")]
CASES = [(name, sample) for name in (*NAMES, "m.vol", "m.bdf") for sample in SAMPLES]
CASES += [("m.obj", "quads"), ("m.ply", "quads"), ("m.foam", "hexahedra"), ("m.foam", "mixed")]


@pytest.mark.parametrize("name, sample", CASES)
def test_such_a_mesh_is_read_written_and_cut(tmp_path, name, sample):
    mesh = round_trip(tmp_path, round_trip(tmp_path, SAMPLES[sample](), name), name)
    assert not len(mesh.cells)
    cut = round_trip(tmp_path, mesh.to_simplices(), name)
    assert not cut.blocks and signed_sizes(cut).min() > 0 and signed_sizes(cut).sum() == pytest.approx(1)
    for group in mesh.names:
        assert sorted(cut.points[cut.vertices_of(group)].tolist()) == sorted(
            mesh.points[mesh.vertices_of(group)].tolist()
        )


def test_the_cad_entities_of_a_file_hold_after_the_cut(tmp_path):
    with running_gmsh() as gmsh:
        gmsh.model.occ.addDisk(0, 0, 0, 1, 1)
        gmsh.model.occ.synchronize()
        gmsh.option.setNumber("Mesh.RecombineAll", 1)
        gmsh.model.mesh.generate(2)
        gmsh.write(str(tmp_path / "a.msh"))
    mesh = read(tmp_path / "a.msh")
    known, cut = mesh.source.evidence.incidences, mesh.to_simplices()
    assert len(known) and np.array_equal(whole_entities(cut, cut.source.evidence), known)
    moved = replace(mesh, points=mesh.points**3).to_simplices()
    assert not len(whole_entities(moved, moved.source.evidence))

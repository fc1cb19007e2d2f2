import numpy as np
import pytest
from format_samples import round_trip, saved
from solid_shapes import boxes, signed_sizes

from planish import read
from planish.mesh.mesh import from_blocks


@pytest.mark.parametrize(
    "shape, default, given, expected",
    [
        ((4, 2), "CPS4", "CPE4RH", "CPE3H"),
        ((2, 2, 2), "C3D8", "C3D8R", "C3D4"),
        ((2, 2, 2), "C3D8", "DC3D8", "DC3D4"),
    ],
)
def test_pieces_keep_their_sets_and_the_family_of_their_type(tmp_path, shape, default, given, expected):
    original = boxes(shape)
    path = saved(tmp_path, from_blocks(original.points, original.blocks[:1]), "a.inp")
    inlet = "".join(f"{vertex + 1}\n" for vertex in original.vertices_of("inlet"))
    path.write_text(f"{path.read_text().replace(default, given)}*NSET, NSET=inlet\n{inlet}")
    cut = round_trip(tmp_path, read(path).to_simplices(), "b.inp")
    assert f"TYPE={expected}\n" in (tmp_path / "b.inp").read_text()
    assert np.bincount(cut.tags, signed_sizes(cut))[1:] == pytest.approx([0.5, 0.5])
    assert np.array_equal(cut.vertices_of("inlet"), original.vertices_of("inlet"))

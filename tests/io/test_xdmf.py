import numpy as np
import pytest
from format_samples import assert_same, box, from_text, remeshed, round_trip, saved

from planish import PlanishError, write

GRID = """<Grid Name="{name}" GridType="Uniform">
<xi:include xpointer="xpointer(/Xdmf/Domain/Grid/Geometry)"/>
<Topology TopologyType="{kind}">
<DataItem Dimensions="1 {size}" NumberType="Int">{vertices}</DataItem></Topology>
<Attribute Name="{name}" Center="Cell"><DataItem Dimensions="1 1">{tag}</DataItem></Attribute>
</Grid>"""
TAGGED = f"""<Xdmf Version="3.0" xmlns:xi="https://www.w3.org/2001/XInclude"><Domain>
<Grid Name="mesh">
<Topology TopologyType="Triangle" NumberOfElements="2">
<DataItem Dimensions="2 3" NumberType="Int">0 1 2 0 2 3</DataItem></Topology>
<Geometry GeometryType="XY"><DataItem Dimensions="4 2">0 0 1 0 1 1 0 0.1</DataItem></Geometry>
</Grid>
{GRID.format(name="walls", kind="PolyLine", size=2, vertices="0 1", tag=7)}
{GRID.format(name="materials", kind="Triangle", size=3, vertices="3 0 2", tag=4)}
</Domain></Xdmf>"""


def test_grids_of_tags_are_read_and_written_as_such(tmp_path):
    mesh = from_text(tmp_path, "a.xdmf", TAGGED)
    assert (mesh.tags.tolist(), mesh.facets.tolist(), mesh.facet_tags.tolist()) == ([0, 4], [[0, 1]], [7])
    assert mesh.points[3, 1] == 0.1
    assert_same(round_trip(tmp_path, remeshed(mesh), "b.xdmf"), remeshed(mesh))
    text = (tmp_path / "b.xdmf").read_text()
    assert '<Grid Name="walls"' in text and "Mixed" not in text


def test_hdf5_data_goes_beside_the_output(tmp_path):
    pytest.importorskip("h5py")
    mesh = round_trip(tmp_path, box(3), "a.xdmf", binary=True)
    assert_same(round_trip(tmp_path, mesh, "b.xdmf"), mesh)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "a.xdmf", "b.h5", "b.xdmf"]
    (tmp_path / "c.h5").write_text("results")
    with pytest.raises(PlanishError, match=r"would overwrite c\.h5"):
        write(tmp_path / "c.xdmf", mesh)


def test_raw_binary_data(tmp_path):
    text = TAGGED.replace('"4 2">0 0 1 0 1 1 0 0.1', '"4 2" Format="Binary" Endian="Big" Seek="4">xy.raw')
    with pytest.raises(PlanishError, match=r"'xy\.raw', which is missing"):
        from_text(tmp_path, "a.xdmf", text)
    np.array([9, 0, 0, 1, 0, 1, 1, 0, 2], ">f4").tofile(tmp_path / "xy.raw")
    mesh = from_text(tmp_path, "a.xdmf", text)
    assert mesh.points[3].tolist() == [0, 2]
    assert_same(round_trip(tmp_path, mesh, "b.xdmf"), mesh)
    assert "b.bin" in saved(tmp_path, mesh, "b.xdmf").read_text()

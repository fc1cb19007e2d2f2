from types import SimpleNamespace

import numpy as np
import pytest
from format_samples import box, curved_tetrahedron, mixed

from planish import Mesh, PlanishError
from planish.mesh.mesh import to_blocks


def assert_same_elements(first, second):
    for one, other in zip(to_blocks(first), to_blocks(second), strict=True):
        np.testing.assert_equal(one[:3], other[:3])
    assert first.names == second.names


@pytest.mark.parametrize("mesh", [box(2), box(3), mixed(), curved_tetrahedron()], ids=repr)
def test_meshio_round_trip(mesh):
    assert_same_elements(Mesh.from_meshio(mesh.to_meshio()), mesh)


@pytest.mark.parametrize("mesh", [box(2), box(3), mixed(), curved_tetrahedron()], ids=repr)
def test_pyvista_round_trip(mesh):
    pytest.importorskip("pyvista")
    assert_same_elements(Mesh.from_pyvista(mesh.to_pyvista()), mesh)


def test_any_object_with_meshio_attributes_will_do():
    square = box(2)
    other = SimpleNamespace(
        points=square.points,
        cells=[("triangle", square.cells[:3]), ("line", square.facets), ("triangle", square.cells[3:])],
        cell_data={"p": [np.arange(3.0), None, np.arange(3.0, 8.0)]},
        cell_sets={"some": [[0, 1], None, [0]], "more": [[1, 2], [0], []]},
        point_sets={"probe": [4]},
    )
    mesh = Mesh.from_meshio(other)
    assert mesh.cell_data["p"].tolist() == list(range(8)) and "p" not in mesh.facet_data
    assert mesh.required.tolist() == mesh.vertices_of("probe").tolist() == [4]
    sets = mesh.to_meshio(plain_object).cell_sets
    assert [rows.tolist() for rows in sets["some"]] == [[0, 1, 3], []]
    assert [rows.tolist() for rows in sets["more"]] == [[1, 2], [0]]


def plain_object(points, cells, **attributes):
    return SimpleNamespace(points=points, cells=cells, **attributes)


def test_any_object_with_pyvista_attributes_will_do():
    grid = SimpleNamespace(
        points=np.column_stack([mixed().points, np.zeros(6)]),
        cell_connectivity=[0, 1, 2, 1, 4, 5, 2, 0, 2, 3],
        offset=[0, 3, 7, 10],
        celltypes=[5, 9, 5],
        point_data={},
        cell_data={"mat_id": [1, 2, 1]},
        field_data={},
    )
    assert_same_elements(Mesh.from_pyvista(grid), mixed())


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([("triangle", [[0, 1, 9]])], "triangle 0 uses vertex 9"),
        ([("line", [[0, 1]])], "needs triangles or tetrahedra.*found 1 line"),
        ([("triangle10", [list(range(10))])], "triangle10 are not supported"),
    ],
)
def test_unusable_objects_are_refused(cells, message):
    with pytest.raises(PlanishError, match=message):
        Mesh.from_meshio(SimpleNamespace(points=np.zeros((4, 3)), cells=cells))


def test_tags_never_overwrite_a_field():
    mesh = box(2)
    mesh.cell_data["MaterialID"] = np.arange(8)
    back = Mesh.from_meshio(mesh.to_meshio())
    assert back.tags.tolist() == mesh.tags.tolist() and back.cell_data["MaterialID"].tolist() == list(
        range(8)
    )


def test_host_arrays_that_offer_only_dlpack_are_converted():
    points = box(2).points
    protocol = {name: getattr(points, name) for name in ("shape", "dtype", "__dlpack__", "__dlpack_device__")}
    foreign = type("Foreign", (), protocol)()
    np.testing.assert_array_equal(Mesh(foreign, box(2).cells).to_meshio().points, points)

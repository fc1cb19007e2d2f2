"""What Gmsh itself finds in a file."""

from contextlib import contextmanager

import numpy as np
import pytest


@contextmanager
def running_gmsh():
    module = pytest.importorskip("gmsh")
    module.initialize(readConfigFiles=False, interruptible=False)
    module.option.setNumber("General.Terminal", 0)
    try:
        yield module
    finally:
        module.finalize()


def groups_in(gmsh, path):
    """The name and the size of each group, as Gmsh finds them."""
    gmsh.clear()
    gmsh.logger.start()
    gmsh.open(str(path))
    complaints = [line for line in gmsh.logger.get() if line.startswith(("Error", "Warning"))]
    gmsh.logger.stop()
    assert not complaints
    found = {}
    for dimension, tag in gmsh.model.getPhysicalGroups():
        entities = gmsh.model.getEntitiesForPhysicalGroup(dimension, tag)
        # Reading version 2, Gmsh keeps every copy of an element that lies in several groups.
        elements = [
            e for entity in entities for ids in gmsh.model.mesh.getElements(dimension, entity)[1] for e in ids
        ]
        ids = list({tuple(gmsh.model.mesh.getElement(element)[1]): element for element in elements}.values())
        sizes = gmsh.model.mesh.getElementQualities(ids, "volume") if dimension else ids
        size = round(np.abs(sizes).sum(), 9) if dimension else len(sizes)
        found[dimension, tag] = (gmsh.model.getPhysicalName(dimension, tag), len(entities), size)
    return found


def pairs_in(gmsh, path):
    gmsh.clear()
    gmsh.option.setNumber("Mesh.IgnorePeriodicity", 0)  # by default it skips the links of version 2
    gmsh.open(str(path))
    gmsh.option.setNumber("Mesh.IgnorePeriodicity", 1)
    found = {}
    for dimension, entity in gmsh.model.getEntities():
        original, *sides, _ = gmsh.model.mesh.getPeriodicNodes(dimension, entity, True)
        points = [[tuple(gmsh.model.mesh.getNode(node)[0].round(9)) for node in side] for side in sides]
        if original != entity:
            found[dimension, entity, original] = set(zip(*points, strict=True))
    return found


def check_periodic_file(gmsh, path, mesh):
    """Gmsh finds the mesh's pairs, and leaves the nodes where they are."""
    gmsh.clear()
    gmsh.open(str(path))
    ids, places, _ = gmsh.model.mesh.getNodes()
    points = places.reshape(-1, 3)[np.argsort(ids), : mesh.points.shape[1]]
    np.testing.assert_allclose(points, mesh.points, atol=1e-9)
    pairs_in(gmsh, path)
    links = [gmsh.model.mesh.getPeriodicNodes(*entity)[1:3] for entity in gmsh.model.getEntities()]
    found = np.searchsorted(np.sort(ids), np.hstack(links).T)
    assert np.array_equal(np.unique(found, axis=0), np.unique(mesh.periodic, axis=0))

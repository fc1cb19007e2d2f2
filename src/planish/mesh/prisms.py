"""The handedness of prisms. Ours have their second triangle on the positive side of the first.

So have those of VTK from 9.7 on. Before, VTK's were the mirror image, and no file says which it follows.
"""

from collections.abc import Iterable

import numpy as np

from planish.mesh.mesh import Block, Mesh

SAMPLES = 1000


def mirrored(blocks: Iterable[Block]) -> list[Block]:
    return [
        block._replace(vertices=block.vertices[:, [0, 2, 1, 3, 5, 4]]) if block.kind == "wedge" else block
        for block in blocks
    ]


def orient_prisms(mesh: Mesh) -> bool:
    """Mirror the prisms of a mesh just read, unless most are like ours. Returns whether it did."""
    votes = 0
    for block in mesh.blocks:
        if block.kind == "wedge" and mesh.points.shape[1] == 3:
            corners = mesh.points[block.vertices[:: len(block.vertices) // SAMPLES + 1]]
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            votes += np.sign((normals * (corners[:, 3:] - corners[:, :3]).sum(axis=1)).sum(axis=1)).sum()
    if votes <= 0:
        mesh.blocks = tuple(mirrored(mesh.blocks))
    return bool(votes <= 0)

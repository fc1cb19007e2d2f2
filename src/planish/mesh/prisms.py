"""The handedness of prisms. Ours have their second triangle on the positive side of the first.

So have those of VTK from 9.7 on. Before, VTK's were the mirror image, and no file says which it follows.
"""

from collections.abc import Iterable

import numpy as np

from planish.mesh.blocks import Block

SAMPLES = 1000


def mirrored(blocks: Iterable[Block]) -> list[Block]:
    return [
        block._replace(vertices=block.vertices[:, [0, 2, 1, 3, 5, 4]]) if block.kind == "wedge" else block
        for block in blocks
    ]


def are_mirrored(points: np.ndarray, blocks: Iterable[Block]) -> bool:
    """Whether prisms just read need mirroring. They do unless most are like ours."""
    votes = 0
    for block in blocks:
        if block.kind == "wedge" and points.shape[1] == 3:
            corners = points[block.vertices[:: len(block.vertices) // SAMPLES + 1]]
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            votes += np.sign((normals * (corners[:, 3:] - corners[:, :3]).sum(axis=1)).sum(axis=1)).sum()
    return bool(votes <= 0)

"""Small meshes of a body in a channel."""

from functools import cache

import moving_body
import numpy as np
from moving_body import BODY


@cache
def channel(dimension, layer=True):
    sizes = (0.4, 0.1, 1e-3) if dimension == 2 else (0.8, 0.25, 0.03)
    return moving_body.channel(dimension, *sizes[:2], sizes[2] * layer, 1.5, device="cpu")


def body_of(mesh):
    return np.unique(mesh.facets[mesh.facet_tags == BODY])


def along(dimension, length, axis=0):
    return length * np.eye(dimension)[axis]


def turning(angle, centre):
    """About the z axis."""

    def displacement(points):
        offsets = (points[:, :2] - centre) @ [1, 1j] * (np.exp(1j * angle) - 1)
        return np.column_stack([offsets.real, offsets.imag, 0 * points[:, 2:]])

    return displacement

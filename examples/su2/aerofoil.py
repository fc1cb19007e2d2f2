"""A first mesh round a Kármán–Trefftz aerofoil, by mapping a polar grid."""

import numpy as np

import planish
from planish.mesh.mesh import Group

CENTRE = -0.06 + 0.02j  # of the circle through 1 that is mapped: it sets the thickness and the camber
WEDGE = np.radians(14)  # of the trailing edge
FAR = 30  # chords


def o_grid(around=96):
    """Nearly square cells, each cut in two. Its markers are `airfoil` and `farfield`."""
    step = 2 * np.pi / around
    rings = int(np.log(4 * FAR) / step)
    ring, spoke = np.divmod(np.arange((rings + 1) * around), around)
    circle = CENTRE + (1 - CENTRE) * np.exp(step * (ring + 1j * spoke))
    ratio = ((circle - 1) / (circle + 1)) ** (2 - WEDGE / np.pi)
    mapped = (1 + ratio) / (1 - ratio)
    nose = mapped[:around].real.min()
    mapped = (mapped - nose) / (1 - nose)

    here = np.arange(len(mapped))
    sides = np.c_[here, here - spoke + (spoke + 1) % around]
    (a, b), (d, c) = sides[:-around].T, sides[around:].T
    return planish.Mesh(
        np.c_[mapped.real, mapped.imag],
        np.r_[np.c_[a, d, c], np.c_[a, c, b]],
        facets=np.r_[sides[:around], sides[-around:]],
        facet_tags=np.repeat([1, 2], around),
        groups=(Group("airfoil", 1, 1), Group("farfield", 1, 2)),
    )

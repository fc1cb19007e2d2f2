"""Write a small, poor mesh to try planish on: `python examples/demo.py plate.vtu`.

It is a plate of two materials with a round hole, and its field `front` has a steep step to adapt to.
"""

import sys

import numpy as np

import planish

AROUND, OUTWARDS = 64, 12
HOLE = 0.35  # its radius, in a square from -1 to 1


def front(points):
    x, y = points[:, 0], points[:, 1]
    return np.tanh(25 * (y - 0.62 * np.sin(2.2 * x + 1.6) + 0.05))


def plate(seed=1):
    """Rings of triangles from the hole to the square, with the inner vertices shaken."""
    random = np.random.default_rng(seed)
    ring, spoke = np.indices((OUTWARDS + 1, AROUND)).reshape(2, -1)
    inner = (ring > 0) & (ring < OUTWARDS)
    on_interface = spoke % (AROUND // 2) == AROUND // 4

    a, b = (ring * AROUND + (spoke + step) % AROUND for step in (0, 1))
    a, b, c, d = (corner[ring < OUTWARDS] for corner in (a, b, b + AROUND, a + AROUND))
    rising = random.random((len(a), 1)) < 0.5
    first = np.where(rising, np.c_[a, c, b], np.c_[a, d, b])
    cells = np.vstack([first, np.where(rising, np.c_[a, d, c], np.c_[b, d, c])])

    shake = random.uniform(-0.6, 0.6, (2, len(ring))) * [inner, inner & ~on_interface]
    while True:
        angle = (spoke + shake[1]) * 2 * np.pi / AROUND
        direction = np.c_[np.cos(angle), np.sin(angle)]
        reach = 1 / np.abs(direction).max(axis=1)
        points = direction * (HOLE * (reach / HOLE) ** ((ring + shake[0]) / OUTWARDS))[:, None]
        u, v = (points[cells[:, k]] - points[cells[:, 0]] for k in (1, 2))
        crushed = u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0] < 0.03 * (u**2 + v**2).sum(axis=1)
        if not crushed.any():
            break
        shake[:, np.unique(cells[crushed])] *= 0.9

    rim = np.c_[a[:AROUND], b[:AROUND]]
    return planish.Mesh(
        points,
        cells,
        point_data={"front": front(points)},
        tags=np.where(points[cells, 0].mean(axis=1) < 0, 1, 2),
        facets=np.vstack([rim, rim + OUTWARDS * AROUND]),
        facet_tags=np.repeat([3, 4], AROUND),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python examples/demo.py PATH")
    planish.write(sys.argv[1], plate())

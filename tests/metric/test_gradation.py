import numpy as np
import pytest
from field_samples import sizes_of
from workloads import grid

import planish
from planish.metric.algebra import load_for_metric, rows_for, tensors_of
from planish.metric.gradation import Graph, growth_rate, spread_sizes
from planish.topology.adjacency import find_neighbours


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_mixed_law_lets_a_front_keep_its_stretching_as_it_fades(dimension, device):
    points, cells = grid(4, dimension)
    points[:, 0] *= 0.04
    given = np.tile(np.eye(dimension) / 100, (len(points), 1, 1))
    given[points[:, 0] == 0] = np.diag(np.array([1e-3, 0.05, 0.05][:dimension]) ** -2)
    mesh, sizes = load_for_metric(planish.Mesh(points, cells), device, None), []
    for mixed in 0, 1:
        graph = Graph(mesh.points, find_neighbours(mesh.device, mesh.stars, len(points)), mixed=mixed)
        spread_sizes(mesh.device, graph, rows := rows_for(mesh, given), growth_rate(1.5), None)
        sizes.append(sizes_of(tensors_of(mesh, rows))[np.isclose(points[:, 0], 0.01)][:, [0, -1]])
    step = 0.01 * np.log(1.5)
    factor = 1 + step / 1e-3
    assert np.allclose(sizes[0], [0.05 + step, 1e-3 + step], rtol=0.02)
    assert np.allclose(
        sizes[1], [(0.05 + step) ** (1 / 8) * (0.05 * factor) ** (7 / 8), 1e-3 + step], rtol=0.1
    )

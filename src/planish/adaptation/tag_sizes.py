"""Sizes by tag. Each element has the size of its ancestor, so they hold however coarse the input is."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from planish.adaptation.state import State
from planish.compute import Table, kernel
from planish.compute.primitives import widen
from planish.domain.checks import checked_number
from planish.domain.input import Loaded
from planish.domain.working import Tables
from planish.memory import Array
from planish.mesh.parts import find_parts
from planish.metric.prediction import MEAN_CELL, predicted_cells
from planish.numerics.tensors import as_metric, diagonal
from planish.topology.elements import element_of
from planish.topology.stars import star


@kernel
def _impose(
    vertex: int, mesh: Tables, origins: Table, sizes: Table, vertex_origins: Table, at_vertices: Table
) -> None:
    least = at_vertices[vertex_origins[vertex]] if vertex_origins[vertex] >= 0 else math.inf
    for place in star(mesh.stars, vertex):
        least = min(least, sizes[origins[element_of(widen(mesh.stars.members[place]))]])
    if least < math.inf:
        mesh.metric[vertex] = as_metric(diagonal(mesh.points[vertex], 1.0 / (least * least)))


class TagSizes:
    def __init__(self, loaded: Loaded, sizes: Mapping[Any, Any], smallest: float, largest: float) -> None:
        mesh, self._loaded = loaded.mesh, loaded
        self._of_elements = np.full(loaded.work.element_count, math.inf)
        of_vertices = np.full(len(mesh.points), math.inf)
        first_edge = loaded.cell_count + (0 if mesh.facets is None else len(mesh.facets))
        views = {
            "cells": self._of_elements,
            "facets": self._of_elements[loaded.cell_count :],
            "edges": self._of_elements[first_edge:],
            "vertices": of_vertices,
        }
        for tag, given in sizes.items():
            size = min(max(checked_number(f"the size for {tag!r}", given), smallest), largest)
            for kind, numbers in [] if tag is None else find_parts(mesh, loaded.material_field, tag, "size"):
                views[kind][numbers] = np.minimum(views[kind][numbers], size)
        self._tables = loaded.device.borrow(self._of_elements), loaded.device.borrow(of_vertices)

    def impose(self, state: State) -> None:
        """Give each vertex the least of the sizes that are set for it and for its elements."""
        work, (sizes, at_vertices) = state.work, self._tables
        tables = state.ledger.origins, sizes, state.register.origins, at_vertices
        state.device.run(_impose, work.vertex_count, work.tables, *tables)

    def predict(self, general: Array, gradation: float) -> float:
        """The cells at their own sizes, and those in the graded layers on the facets that have one."""
        device, background, dimension = self._loaded.device, self._loaded.background, self._loaded.dimension
        rows, points = (
            device.fetch(background.stars.elements)[: len(self._of_elements)],
            device.fetch(background.points),
        )
        sized, ranks = np.isfinite(self._of_elements), (rows >= 0).sum(axis=1) - 1
        rest = device.borrow(rows[~sized & (ranks == dimension)])
        total = predicted_cells(device, background.points, rest, general) if len(rest) else 0.0
        for rank, layers in ((dimension, 1.0), (dimension - 1, 1 / ((dimension - 1) * math.log(gradation)))):
            chosen = sized & (ranks == rank)
            spokes = points[rows[chosen, 1 : rank + 1]] - points[rows[chosen, :1]]
            measures = np.sqrt(np.abs(np.linalg.det(spokes @ spokes.mT))) / math.factorial(rank)
            sizes = self._of_elements[chosen]
            depths = np.clip(
                math.dist(*self._loaded.box) / sizes, min(layers, 1.0), layers
            )  # that fit the mesh
            total += float(np.sum(depths * measures / sizes**rank)) / MEAN_CELL[dimension + 1]
        return total

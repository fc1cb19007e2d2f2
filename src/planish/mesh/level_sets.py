"""Where to look for a level set in a mesh from a file, which does not name one."""

import math
from typing import Any

import numpy as np

from planish.mesh.exchange import on_host, type_name
from planish.mesh.mesh import Mesh

USUAL_INTERFACE = 10  # MMG's tag


def may_be_level_set(field: Any) -> bool:
    return "float" in type_name(field) and math.prod(field.shape[1:]) == 1


def usual_interface(mesh: Mesh) -> np.ndarray:
    """The numbers of its facets."""
    return np.flatnonzero([] if mesh.facet_tags is None else on_host(mesh.facet_tags) == USUAL_INTERFACE)

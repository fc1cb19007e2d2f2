"""What `adapt` and `improve` do before their passes."""

from typing import Any

import numpy as np

from planish.adaptation.periodic import PeriodicState
from planish.adaptation.schedule import mend
from planish.adaptation.state import State
from planish.compute import choose_device
from planish.domain.input import Loaded, checked_mesh
from planish.domain.scoring import refuse_tangle, worst_shape
from planish.errors import PlanishError
from planish.geometry.model import Surface
from planish.mesh.mesh import Mesh
from planish.metric.field import Sizing, attach
from planish.metric.isotropic import hold_as_sizes
from planish.numerics.simplex import FLAT
from planish.smoothing.untangle import open_tangles

BARELY_OPEN = 1e-6  # a shape: cells below it are mended before anything else


def load(
    mesh: Mesh,
    device: str,
    threads: int | None,
    cell_seconds: dict[int, float],
    launch_seconds: float,
    options: dict[str, Any],
    cells: float = 0.0,
    loaded: Loaded | None = None,
) -> Loaded:
    """The mesh on the device that suits a job of this many cells: `loaded`, if that is there already."""
    if checked_mesh(mesh).mid_nodes is not None:
        raise PlanishError(
            "second-order cells can be smoothed but not reconnected; adapt their first-order mesh"
        )
    if reason := getattr(mesh.source, "fixed_topology", None):
        raise PlanishError(f"the cells cannot be changed, as {reason}; smooth only moves vertices")
    seconds = max(cells, len(mesh.cells)) * cell_seconds[mesh.cells.shape[1] - 1]
    chosen = choose_device(
        device, threads, data=mesh.points, core_seconds=seconds, launch_seconds=launch_seconds
    )
    return loaded if loaded and loaded.device.name == chosen.name else Loaded(chosen, mesh, **options)


def untangled_state(loaded: Loaded, sizing: Sizing | None, surface: Surface | None) -> State:
    """Moving vertices opens most flat and inverted cells; the rest may yet be swapped or collapsed away."""
    work = loaded.work
    attach(work, sizing)
    tangled = not worst_shape(work, None) > FLAT
    if tangled:
        tangled = not open_tangles(work, sizing, surface, work.device.zeros(work.vertex_count, np.uint8))
    if sizing and sizing.isotropic:
        hold_as_sizes(work)
    periodic = loaded.mesh.periodic is not None and len(loaded.mesh.periodic) and not work.is_surface
    state = (PeriodicState if periodic else State)(loaded, sizing, surface)
    if tangled:
        mend(state, BARELY_OPEN, unit_lengths=False, moving=False)
        refuse_tangle(
            work,
            "Neither moving vertices nor reconnecting mends that; check the boundary there.",
            state.ledger.origins,
        )
    return state

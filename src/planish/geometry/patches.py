"""A boundary as cubic patches: one for each facet and ridge of the mesh or CAD file that it came from."""

from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, set_entry, sub
from planish.compute.rows import arange, select_between
from planish.domain.attributes import ELEMENTS, INHERITED, Attribute
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.topology.elements import ABSENT
from planish.topology.location import Background

NET_POINTS = 10
CENTRE = 9

PLACES = Attribute("patch", ELEMENTS, np.int32, INHERITED)  # see `Binding.places`


class Patches(NamedTuple):
    """Arrays with a row for each patch, on a device or, between jobs, on the host.

    A net has ten points: the corners 0, 1, 2; the two on each of the edges 01, 12, 20, in that direction; and
    the centre. A curve is the edge 01 of a net. Neighbours share their edge curves.
    """

    nets: Any
    ranks: Any  # 1 for a curve and 2 for a triangle
    curved: Any  # the same, but 0 where all is flat up to the next ridge
    partners: Any  # across the side opposite each corner; ABSENT at a ridge or corner
    sizes: Any = None  # of the face or curve that the patch is part of
    gaps: Any = None  # to the next surface, where that is near
    resolutions: Any = None  # of a level set's: the length below which its bends are noise
    straddled: Any = None  # flags: whether facets lie astride the patch, and not with their corners on it

    def fetched(self, device: Device) -> "Patches":
        return Patches._make(None if table is None else device.fetch(table) for table in self)

    def borrowed(self, device: Device) -> "Patches":
        return Patches._make(None if table is None else device.borrow(table) for table in self)


class Binding(NamedTuple):
    """How a mesh lies on a model."""

    input: InputMesh  # with its ridges
    classification: Array
    patches: Patches | None  # None if all is flat
    places: Array | None = None  # the patch under each element; None if each has its own, from the first on
    given: bool = False  # by the caller, now or for an earlier job
    adrift: bool = False  # whether vertices may be off the patches
    evident: bool = False  # whether any later job would find the same from the facets alone

    def places_of_input(self) -> tuple[Array, int]:
        """For each element of the input a number, and what to take from that to get its patch."""
        if self.places is not None:
            return self.places, 0
        mesh = self.input
        return arange(mesh.device, mesh.element_count), 0 if mesh.is_surface else mesh.cell_count


@device_function
def _mix(a: Row, b: Row, c: Row, weights: Row) -> Row:
    """The weighted mean, exact in a coordinate that the three share: a level rim stays level."""
    return add_scaled(add_scaled(a, sub(b, a), weights[1]), sub(c, a), weights[2])


@device_function
def evaluate(net: Row, weights: Row) -> tuple[Row, Row, Row]:
    """The point with these barycentric weights, and the directions there towards corners 1 and 2."""
    p0, p1, p2, e01, e10, e12, e21, e20, e02, centre = net
    between01, between12 = _mix(e01, e10, centre, weights), _mix(centre, e12, e21, weights)
    between20 = _mix(e02, centre, e20, weights)
    a = _mix(_mix(p0, e01, e02, weights), between01, between20, weights)
    b = _mix(between01, _mix(e10, p1, e12, weights), between12, weights)
    c = _mix(between20, between12, _mix(e20, e21, p2, weights), weights)
    return _mix(a, b, c, weights), sub(b, a), sub(c, a)


@kernel
def _write_rows(i: int, chosen: Table, rank: int, rows: Table) -> None:
    for corner in range(len(rows[0])):
        set_entry(rows, i, corner, NET_POINTS * chosen[i] + corner if corner <= rank else ABSENT)


class Facets(NamedTuple):
    """The flat facets or lines under the patches of one rank, for searches."""

    mesh: Background  # its vertices are the control points, and it has no stars
    tree: Any  # a `Tree` over them, for those who need one
    patches: Table  # for each element


def facets_under(input_mesh: InputMesh, patches: Patches, rank: int) -> Facets | None:
    device = input_mesh.device
    if not len(chosen := select_between(device, patches.ranks, rank, rank)):
        return None
    rows = device.empty((len(chosen), input_mesh.dimension + 1), np.int32)
    device.run(_write_rows, len(chosen), chosen, rank, rows)
    mesh = Background(patches.nets.reshape((-1, input_mesh.space)), input_mesh.stars._replace(elements=rows))
    return Facets(mesh, None, chosen)

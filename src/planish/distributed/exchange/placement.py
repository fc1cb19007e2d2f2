"""Each rank's share of the cores, the GPUs and the memory of its node."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from planish import memory
from planish.capacity import usable_cores
from planish.compute import Device, choose_device
from planish.distributed.exchange.team import Team, mpi
from planish.domain.options import Cost


class Seat(NamedTuple):
    node: str
    cores: frozenset[int]  # those that the rank may run on
    usable: int  # how many of them its control group pays for


def threads_for(own: Seat, seats: Sequence[Seat]) -> int:
    """A core counts for each rank that may run on it by an equal share."""
    mates = [seat for seat in seats if seat.node == own.node]
    users = Counter(core for seat in mates for core in seat.cores)
    share = sum(1 / users[core] for core in own.cores) * own.usable / len(own.cores)
    return max(int(round(share, 6)), 1)


class Placement:
    def __init__(self, team: Team, threads: int | None) -> None:
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(usable_cores())
        seats = team.gather(own := Seat(mpi().Get_processor_name(), frozenset(cores), usable_cores()))
        self._team, self._threads = team, threads_for(own, seats) if threads is None else threads
        self._mates = [rank for rank, seat in enumerate(seats) if seat.node == own.node]
        self.host = choose_device("cpu", self._threads)

    def device(self, name: str, cost: Cost, dimension: int, cells: float) -> Device:
        """For a job of so many cells in all. Either every rank has a GPU, or none."""
        seconds = (cost.triangle if dimension == 2 else cost.tetrahedron) * cells / self._team.size
        times = {"core_seconds": seconds, "launch_seconds": cost.launches * len(self._mates)}
        device = choose_device(name, self._threads, turn=self._mates.index(self._team.rank), **times)
        return self.host if self._team.any(device.name == "cpu") else device

    def free_bytes(self, device: Device) -> int:
        """This rank's share. Collective."""
        place = device.place["kind"], device.place.get("device")
        places = self._team.gather(place)
        return memory.free_bytes(*place) // sum(places[rank] == place for rank in self._mates)

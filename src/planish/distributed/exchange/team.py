"""The ranks of one job: their collective operations, and how they fail together.

Every operation starts with an agreement, in which each rank says whether it is well. A rank that has failed
goes straight to its next agreement, and so meets the others wherever they are. Buffers are allocated before
an agreement, and Ctrl-C is raised only at one, so no rank drops out between an agreement and its messages.
"""

import os
import pickle
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from planish.errors import PlanishError

SLOT_WORDS = 32  # a length and a small object travel with the agreement itself
FAILED = -1
ALARM, DATA = 1, 2  # tags
LONGEST_MESSAGE = 1 << 30  # bytes; MPI before 4.0 counts in 32 bits
# MPI's own waits spin, which robs the ranks that are still at work if they share cores. Ours yield for a
# while, and then sleep for a share of the time that has passed.
EAGER_SECONDS, NAP_SHARE = 2e-4, 0.05
LONGEST_NAP, LONGEST_NAP_IN_TRANSFER = 1e-3, 1e-5

_active = threading.local()


def mpi() -> Any:
    """`mpi4py.MPI`, whose import starts MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise PlanishError(
            f"many ranks need mpi4py and an MPI library ({str(error).splitlines()[0]}); "
            "install planish[mpi], and mpich too if the machine has no MPI"
        ) from error
    return MPI


def _wait(requests: list[Any], longest_nap: float) -> float:
    """Returns the seconds that it took."""
    start, finished = time.perf_counter(), mpi().Request.Testall
    while not finished(requests):
        if (waited := time.perf_counter() - start) > EAGER_SECONDS:
            time.sleep(min(NAP_SHARE * waited, longest_nap))
        elif hasattr(os, "sched_yield"):
            os.sched_yield()
    return time.perf_counter() - start


def _portable(error: BaseException) -> bytes:
    try:
        pickle.loads(packed := pickle.dumps(error))
    except Exception:
        return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
    return packed


class Team:
    """All methods but `heed` are collective. What they return is the same on every rank, to the bit.

    Attributes:
        waiting, messaging: the seconds spent so far in waiting for other ranks, and in moving data.
        agreed: the last error that has been raised on all ranks.
    """

    def __init__(self, comm: Any) -> None:
        self.given, (self.comm, request) = comm, comm.Idup()
        self.waiting, self.messaging = _wait([request], LONGEST_NAP), 0.0
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.agreed: BaseException | None = None
        self.interrupted = False

    def _slots(self, length: int, payload: bytes = b"") -> np.ndarray:
        own, slots = np.zeros(SLOT_WORDS, np.int64), np.empty((self.size, SLOT_WORDS), np.int64)
        own[0] = length
        if len(payload) <= own[1:].nbytes:
            own[1:].view(np.uint8)[: len(payload)] = np.frombuffer(payload, np.uint8)
        self.waiting += _wait([self.comm.Iallgather(own, slots)], LONGEST_NAP)
        return slots

    def agree(self, payload: bytes = b"") -> np.ndarray:
        """Wait for all ranks, and raise if any has failed."""
        if self.interrupted:
            self.interrupted = False
            raise KeyboardInterrupt
        slots = self._slots(len(payload), payload)
        if (slots[:, 0] == FAILED).any():
            self._raise_first(slots, None)
        return slots

    def heed(self) -> None:
        """For long work between two operations: raise at once if another rank has failed."""
        if self.interrupted or self.comm.Iprobe(tag=ALARM):
            self.agree()

    def fail(self, error: BaseException) -> NoReturn:
        others = (rank for rank in range(self.size) if rank != self.rank)
        alarms = [self.comm.Isend(b"", rank, ALARM) for rank in others]
        self._raise_first(self._slots(FAILED), error, alarms)

    def _raise_first(self, slots: np.ndarray, own: BaseException | None, alarms: Any = ()) -> NoReturn:
        failed = np.flatnonzero(slots[:, 0] == FAILED).tolist()
        heard = [self.comm.Irecv(bytearray(), rank, ALARM) for rank in failed if rank != self.rank]
        first = own if self.rank == failed[0] else None
        packed = b"" if first is None else _portable(first)
        message = bytearray(packed).ljust(int(self._slots(len(packed))[failed[0], 0]))
        self._transfer([*alarms, *heard, self.comm.Ibcast(message, failed[0])])
        self.agreed, self.interrupted = pickle.loads(message) if first is None else first, False
        if first is None:
            self.agreed.add_note(f"It was raised on rank {failed[0]}.")
        raise self.agreed

    def _transfer(self, requests: list[Any]) -> None:
        self.messaging += _wait(requests, LONGEST_NAP_IN_TRANSFER)

    def gather(self, value: Any) -> list[Any]:
        """The value of each rank."""
        slots = self.agree(payload := pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        lengths = slots[:, 0].tolist()
        if max(lengths) <= slots[0, 1:].nbytes:
            return [pickle.loads(slot[1:]) for slot in slots]
        received = np.empty(sum(lengths), np.uint8)
        self.agree()
        self._transfer([self.comm.Iallgatherv(np.frombuffer(payload, np.uint8), [received, lengths])])
        return [pickle.loads(each) for each in np.split(received, np.cumsum(lengths)[:-1])]

    def first(self, value: Any) -> Any:
        """The value of rank 0."""
        return self.gather(None if self.rank else value)[0]

    def sum(self, value: Any) -> Any:
        return sum(self.gather(value))

    def any(self, value: Any) -> bool:
        return any(self.gather(bool(value)))

    def span(self, count: int) -> tuple[int, int]:
        """The sum over the ranks before this one, which is its own; and the sum over all."""
        counts = self.gather(int(count))
        return sum(counts[: self.rank]), sum(counts)

    def add_up(self, counts: np.ndarray) -> np.ndarray:
        """The sum of large arrays of integers."""
        totals = np.array(counts, np.int64)
        self.agree()
        self._transfer([self.comm.Iallreduce(mpi().IN_PLACE, totals)])
        return totals

    def deliver(self, letters: Mapping[int, Any]) -> dict[int, Any]:
        """Send objects to ranks. Returns those for this rank by their senders, in ascending order."""
        start, waited = time.perf_counter(), self.waiting + self.messaging
        sent = {
            rank: memoryview(pickle.dumps(letter, pickle.HIGHEST_PROTOCOL))
            for rank, letter in letters.items()
            if rank != self.rank
        }
        lengths, coming = np.zeros(self.size, np.int64), np.empty(self.size, np.int64)
        lengths[list(sent)] = [len(packed) for packed in sent.values()]
        self.agree()
        self._transfer([self.comm.Ialltoall(lengths, coming)])
        received = {rank: np.empty(length, np.uint8) for rank, length in enumerate(coming.tolist()) if length}
        self.agree()
        requests = [
            post(packed[first : first + LONGEST_MESSAGE], rank, DATA)
            for post, buffers in ((self.comm.Irecv, received), (self.comm.Isend, sent))
            for rank, packed in buffers.items()
            for first in range(0, len(packed), LONGEST_MESSAGE)
        ]
        self._transfer(requests)
        del requests, sent
        opened = {rank: pickle.loads(received.pop(rank)) for rank in list(received)}
        if self.rank in letters:
            opened[self.rank] = letters[self.rank]
        self.messaging += time.perf_counter() - start - (self.waiting + self.messaging - waited)
        return dict(sorted(opened.items()))


@contextmanager
def _new_team(comm: Any) -> Iterator[Team]:
    outer, team = getattr(_active, "team", None), Team(comm)
    _active.team, handler = team, signal.getsignal(signal.SIGINT)
    if held := threading.current_thread() is threading.main_thread() and callable(handler):
        signal.signal(signal.SIGINT, lambda *_: setattr(team, "interrupted", True))
    try:
        yield team
    finally:
        if held:
            signal.signal(signal.SIGINT, handler)
        _active.team = outer
        team.comm.Free()
    if team.interrupted:  # after the last agreement
        raise KeyboardInterrupt


@contextmanager
def together(comm: Any = None) -> Iterator[Team]:
    """A block that all ranks leave with the same error, or all without one. Blocks may be nested."""
    comm, team = mpi().COMM_WORLD if comm is None else comm, getattr(_active, "team", None)
    if team is None or team.given != comm:
        if not isinstance(comm, mpi().Intracomm) or comm == mpi().COMM_NULL:
            raise PlanishError(f"comm must be a communicator of mpi4py, not {comm!r}")
        with _new_team(comm), together(comm) as team:
            yield team
        return
    try:
        yield team
        team.agree()
    except BaseException as error:
        if error is team.agreed:
            raise
        team.fail(error)

"""Who else has an id. Each id has a home rank, found by a hash, where all who have it meet."""

from collections.abc import Callable, Iterator

import numpy as np

from planish.distributed.exchange.team import Team

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, so that ids of any stride are spread evenly


def by_rank(ranks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each rank that occurs, and its places in ascending order."""
    counts = np.bincount(ranks)
    order = np.argsort(ranks.astype(np.min_scalar_type(len(counts))), kind="stable")
    for rank, places in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        if len(places):
            yield rank, places


def homes_of(team: Team, ids: np.ndarray) -> np.ndarray:
    return (ids.astype(np.uint64) * GOLDEN >> np.uint64(32)).astype(np.int64) % team.size


def starts_of_runs(ordered: np.ndarray) -> np.ndarray:
    """A flag for each number or row that differs from the one before."""
    differs = ordered[1:] != ordered[:-1]
    return np.r_[True, differs if differs.ndim == 1 else differs.any(axis=1)][: len(ordered)]


class Directory:
    """For values that go with the ids that it was given. All its methods are collective."""

    def __init__(self, team: Team, ids: np.ndarray) -> None:
        self._team, self._ids, self._routes = team, ids, dict(by_rank(homes_of(team, ids)))
        received = team.deliver({rank: ids[places] for rank, places in self._routes.items()})
        self._senders, lengths = list(received), [len(each) for each in received.values()]
        self._stops = np.cumsum(lengths)
        met = np.concatenate([ids[:0], *received.values()])
        self._order = np.argsort(met, kind="stable")
        self._ranks = np.repeat(np.array(self._senders, np.int32), lengths)[self._order]
        fresh = starts_of_runs(met[self._order])
        self._starts, self._runs = np.flatnonzero(fresh), np.cumsum(fresh) - 1
        self._lengths = np.diff(self._starts, append=len(met))

    def _collect(self, values: np.ndarray) -> np.ndarray:
        received = self._team.deliver({rank: values[places] for rank, places in self._routes.items()})
        return np.concatenate([values[:0], *received.values()])[self._order]

    def _answer(self, ordered: np.ndarray) -> np.ndarray:
        answers = np.empty_like(ordered)
        answers[self._order] = ordered
        letters = dict(zip(self._senders, np.split(answers, self._stops[:-1]), strict=False))
        result = np.empty((len(self._ids), *ordered.shape[1:]), ordered.dtype)
        for rank, values in self._team.deliver(letters).items():
            result[self._routes[rank]] = values
        return result

    def shared(self) -> np.ndarray:
        """Whether each id has been given more than once."""
        return self._answer((self._lengths > 1)[self._runs])

    def owners(self) -> np.ndarray:
        """The lowest rank that has each id."""
        return self._answer(self._ranks[self._starts][self._runs])

    def reduce(self, values: np.ndarray, operation: np.ufunc) -> np.ndarray:
        met = self._collect(values)
        return self._answer(
            operation.reduceat(met, self._starts, dtype=met.dtype)[self._runs] if len(met) else met
        )

    def best(self, values: np.ndarray, merits: np.ndarray | None = None) -> np.ndarray:
        """For each id the value that has the greatest merit; among equals, that of the lowest rank."""
        met, winners = self._collect(values), self._starts
        if merits is not None:
            winners = np.lexsort((-self._collect(merits.astype(np.float64)), self._runs))[self._starts]
        return self._answer(met[winners][self._runs])

    def neighbours(self) -> dict[int, np.ndarray]:
        """For each other rank, the places of the ids that it has too. They must be distinct on each rank."""
        met = self._collect(np.arange(len(self._ids)))
        entries = np.flatnonzero(self._lengths[self._runs] > 1)
        counts = self._lengths[self._runs[entries]]
        own = np.repeat(entries, counts)
        other = (
            self._starts[self._runs[own]]
            + np.arange(len(own))
            - np.repeat(np.cumsum(counts) - counts, counts)
        )
        own, other = own[own != other], other[own != other]
        pairs = np.column_stack([met[own], self._ranks[other]])
        received = self._team.deliver({rank: pairs[places] for rank, places in by_rank(self._ranks[own])})
        places, ranks = np.concatenate([pairs[:0], *received.values()]).T
        found = {rank: places[chosen] for rank, chosen in by_rank(ranks)}
        return {rank: chosen[np.argsort(self._ids[chosen])] for rank, chosen in found.items()}


class Lookup:
    """Fetches, for the `wanted` ids, values that any rank has for its `known` ones."""

    def __init__(self, team: Team, known: np.ndarray, wanted: np.ndarray) -> None:
        self._directory = Directory(team, np.concatenate([known, wanted]))
        self._merits = np.repeat([True, False], [len(known), len(wanted)])

    def __call__(self, values: np.ndarray, missing: float = 0) -> np.ndarray:
        blanks = np.full((len(self._merits) - len(values), *values.shape[1:]), missing, values.dtype)
        return self._directory.best(np.concatenate([values, blanks]), self._merits)[len(values) :]


def judged(team: Team, rows: np.ndarray, judge: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """What `judge` says of each row, given all that start with the same id, by ascending rank, and others."""
    routes = dict(by_rank(homes_of(team, rows[:, 0])))
    received = team.deliver({rank: rows[places] for rank, places in routes.items()})
    verdicts = judge(np.concatenate([rows[:0], *received.values()]))
    letters = np.split(verdicts, np.cumsum([len(each) for each in received.values()], dtype=int)[:-1])
    result = np.empty(len(rows), verdicts.dtype)
    for rank, values in team.deliver(dict(zip(received, letters, strict=False))).items():
        result[routes[rank]] = values
    return result

"""Random sequences of operations, held against NumPy."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from planish import memory

shapes = st.lists(st.sampled_from([0, 1, 2, 5, 19, 40]), max_size=3).map(tuple)
dtypes = st.sampled_from(["u1", "i2", "u4", "i8", "u1,<u2"]).map(np.dtype)


def machine(kinds):
    streams = st.sampled_from([None] if kinds == ["host"] else [None, memory.Stream(), memory.Stream()])
    places = st.sampled_from(kinds)

    class Machine(RuleBasedStateMachine):
        """Each array is paired with a NumPy array, and each view with the same view of that."""

        pairs = Bundle("pairs")

        def __init__(self):
            super().__init__()
            self.random = np.random.default_rng(0)
            self.roots = []
            self.buffer, self.bytes = memory.Buffer(kind=kinds[-1]), np.zeros(0, "u1")
            self.arena = memory.Arena(1 << 25, kind=kinds[-1])

        def noise(self, shape, dtype):
            return np.frombuffer(self.random.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(
                shape
            )

        def keep(self, array, model):
            self.roots.append((array[...], model))
            return array, model

        @rule(target=pairs, shape=shapes, dtype=dtypes, kind=places, stream=streams)
        def upload(self, shape, dtype, kind, stream):
            values = self.noise(shape, dtype)
            return self.keep(memory.upload(values, kind, stream=stream), values.copy())

        @rule(target=pairs, pair=pairs)
        def copy_to_arena(self, pair):
            with self.arena.scope():
                self.arena.empty(100, "u1").fill(1)
            array = self.arena.empty(pair[1].shape, pair[1].dtype)
            memory.copy(pair[0], array)
            return self.keep(array, pair[1].copy())

        @rule(target=pairs, pair=pairs, kind=places, stream=streams)
        def duplicate(self, pair, kind, stream):
            return self.keep(pair[0].copy(kind, stream=stream), pair[1].copy())

        @rule(target=pairs, pair=pairs, data=st.data(), transpose=st.booleans())
        def view(self, pair, data, transpose):
            array, model = (pair[0].T, pair[1].T) if transpose else pair
            key = data.draw(basic_indices(model.shape, allow_newaxis=True, allow_ellipsis=False))
            return array[key], model[(*key, ...) if isinstance(key, tuple) else (key, ...)]

        @rule(pair=pairs)
        def fill(self, pair):
            value = self.noise((), pair[1].dtype)
            pair[0].fill(value)
            pair[1][...] = value

        @rule(pair=pairs, stream=streams, borrow=st.booleans())
        def write(self, pair, stream, borrow):
            values = self.noise(pair[1].shape, pair[1].dtype)
            (memory.copy_async if borrow else memory.copy)(values, pair[0], stream=stream)
            pair[1][...] = values

        @rule(source=pairs, to=pairs, stream=streams, borrow=st.booleans())
        def copy(self, source, to, stream, borrow):
            if (source[1].ndim, source[1].dtype) != (to[1].ndim, to[1].dtype):
                source = to[0].T, to[1].T
            key = (*map(slice, np.minimum(source[1].shape, to[1].shape)), ...)
            if borrow:
                memory.copy_async(source[0][key], to[0][key], stream=stream).wait()
            else:
                memory.copy(source[0][key], to[0][key], stream=stream)
            to[1][key] = source[1][key].copy()

        @rule(pair=pairs, stream=streams)
        def read(self, pair, stream):
            out = np.empty_like(pair[1], order="F")
            assert np.array_equal(pair[0].download(out, stream=stream), pair[1])

        @rule(nbytes=st.integers(0, 3000))
        def resize(self, nbytes):
            kept = self.bytes[:nbytes]
            self.bytes = np.concatenate([kept, self.noise(nbytes - len(kept), kept.dtype)])
            self.buffer.resize(nbytes)
            self.buffer.write(self.bytes[len(kept) :], len(kept))

        @rule()
        def drop_the_oldest(self):
            if self.roots:
                self.roots.pop(0)[0].close()

        @invariant()
        def contents_agree(self):
            found = memory.download_many(array for array, _ in self.roots)
            assert all(map(np.array_equal, found, (model for _, model in self.roots)))
            assert np.array_equal(self.buffer.read(), self.bytes)

    return Machine


def run(kinds):
    options = settings(
        max_examples=30, stateful_step_count=40, derandomize=True, deadline=None, database=None
    )
    run_state_machine_as_test(machine(kinds), settings=options)


def test_one_kind_agrees_with_numpy(kind):
    run([kind])


@pytest.mark.gpu
def test_all_kinds_together_agree_with_numpy():
    run(["host", "pinned", "device"])

"""Strided copies and fills that are large enough for the kernel."""

import numpy as np
import pytest

from planish import memory
from planish.memory.transfer import launching
from planish.memory.transfer.strided_kernel import ptx

DTYPES = ["u1", "i2", "f4", "f8", "c16", "V3", "V24"]
VIEWS = {
    "column": ((30_000, 3), lambda array: array[:, 1]),
    "transposed": ((150, 211), lambda array: array.T),
    "reversed": ((20_001,), lambda array: array[::-1]),
    "rows reversed": ((40, 600), lambda array: array[::-1, 1:]),
    "six axes": ((7, 8, 9, 5, 6, 11), lambda array: array[1:, ::-1, ::2, 1:, ::-2, 2:].T),
}


def noise(shape, dtype):
    count = np.prod(shape) * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(64, size=count, dtype="u1").view(dtype).reshape(shape)


def test_there_is_an_entry_for_each_size_of_word():
    text = ptx(launching.WORDS, launching.AXES, launching.THREADS)
    assert all(b".entry move%d(" % size in text for size in launching.WORDS)
    assert (
        text.count(b".param .u64") + text.count(b".param .b64 move")
        == len(launching.WORDS) * launching.ARGUMENTS
    )


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_read_written_and_filled_as_in_numpy(name, dtype, monkeypatch, eventually):
    (shape, view), launches, launch = VIEWS[name], [], launching.launch
    monkeypatch.setattr(launching, "launch", lambda *arguments: launches.append(launch(*arguments)))
    values = noise(shape, dtype)
    array = memory.upload(values)
    with array.stream.context:
        assert eventually(lambda: launching.is_ready(array.stream, worth_loading=True))
    assert view(array).copy().download().tobytes() == view(values).tobytes()
    assert launches

    view(values)[...] = others = noise(view(values).shape, dtype)
    memory.copy(memory.upload(others), view(array))
    assert array.download().tobytes() == values.tobytes()

    view(values)[...] = item = values.flat[5]
    view(array).fill(item)
    assert array.download().tobytes() == values.tobytes()

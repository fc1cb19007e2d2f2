"""Compiling for a GPU changes nothing for other users of NumPy and numba-cuda. It takes no GPU."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the extra cuda12 or cuda13")

COMPILE = """
from planish.compute import kernel
from planish.compute.jit.compiler import compile_for_cuda

@kernel
def idle(i):
    pass

print(compile_for_cuda(idle, (tuple,), (8, 6))[1][1:4].decode())
"""


def test_numpy_needs_no_row_stack_and_is_never_given_one(output_of):
    source = """
import types
import numpy as np
import numba

class Watched(types.ModuleType):
    def __setattr__(self, name, value):
        assert name not in ("row_stack", "__getattr__")
        super().__setattr__(name, value)

numba.njit(lambda: 0)()  # Numba itself goes by NumPy's version
vars(np).pop("row_stack", None)
np.__class__ = Watched
"""
    assert output_of(source + COMPILE + 'print(hasattr(np, "row_stack"))').split() == ["ELF", "False"]


def test_only_our_own_compilation_is_told_of_our_target(output_of):
    source = """
from concurrent.futures import ThreadPoolExecutor
from numba.core import event
from numba.cuda import dispatcher

dispatcher.get_current_device = lambda: "theirs"
seen, other = set(), ThreadPoolExecutor(1)

class Meanwhile(event.Listener):
    def on_start(self, _):
        seen.add(other.submit(lambda: dispatcher.get_current_device()).result())

    on_end = on_start

event.register("numba:compiler_lock", Meanwhile())
"""
    printed = output_of(source + COMPILE + "print(*seen, dispatcher.get_current_device())")
    assert printed.split() == ["ELF", "theirs", "theirs"]

"""PLANISH_DEBUG=1. It is read once, so each test starts a process."""

import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture
def debug(output_of):
    """Runs a script that has the names of `faulty`, and a `device`, in debug mode."""

    def run(device, source):
        start = f"""
            import sys
            sys.path.append({str(Path(__file__).parent)!r})
            from faulty import *
            from planish.compute import choose_device
            device = choose_device({device!r}, 3)
        """
        return output_of(textwrap.dedent(start) + textwrap.dedent(source), PLANISH_DEBUG="1")

    return run


@pytest.mark.parametrize("value, on", [("", False), ("0", False), ("1", True)])
def test_the_variable_turns_it_on(output_of, value, on):
    assert output_of("from planish.compute import DEBUG; print(DEBUG)", PLANISH_DEBUG=value) == str(on)


def test_every_kind_of_access_is_checked_and_a_bad_one_is_not_made(debug, device):
    source = """
        for way, (name, length) in enumerate(ACCESSES):
            for at in (-1, length, 2**32, -(2**62)):
                message = f"faulty.access, item {BAD_ITEM}: index {at} is outside {name}, of length {length}"
                assert (found := try_access(device, way, at)) == (message, False), (way, found)
            for at in (0, length - 1):
                writes = way in (1, 2, 3, 4, 7, 10, 12, 15)
                assert (found := try_access(device, way, at)) == (None, writes), (way, found)
    """
    debug(device, source)


def test_row_0_of_an_empty_table_is_an_example_but_other_constants_are_checked(debug, device):
    source = """
        out, rows = device.zeros(1, np.float64), device.zeros((2, 3), np.float64)
        print(outcome(device, use_examples, 1, device.empty((0, 3), np.float64), out), device.fetch(out))
        print(outcome(device, read_constants, 1, rows[:1], out, out))
        print(outcome(device, read_constants, 1, rows, out[:0], out))
    """
    assert debug(device, source).splitlines() == [
        "None [4.]",
        "faulty.read_constants, item 0: index 1 is outside rows, of length 1",
        "faulty.read_constants, item 0: index 0 is outside numbers, of length 0",
    ]


def test_nothing_waits_for_a_thread_that_a_fault_has_ended(debug, device):
    source = """
        print(outcome(device, wait_in_vain, 4096, device.zeros(1, np.int32)))
        print(outcome(device, lose_a_member, 1, device.full(1, 1, np.int64)))
    """
    assert debug(device, source).splitlines() == [
        "faulty.wait_in_vain, item 0: index -1 is outside flags, of length 1",
        "faulty.lose_a_member, item 0: index 1 is outside values, of length 1",
    ]


def test_one_of_many_faults_is_reported_whole_and_to_its_own_caller(debug, device):
    source = """
        import re
        from concurrent.futures import ThreadPoolExecutor

        def job(length):
            own = choose_device(device.name, 2)
            rows, out = own.zeros((1, 3), np.float64), own.zeros(length, np.float64)
            for _ in range(50):
                message = outcome(own, use_examples, COUNT, rows, out)
                if length == COUNT:
                    assert message is None, message
                else:
                    assert re.search(rf"item (\\d+): index \\1 is outside out, of length {length}$", message)

        list(ThreadPoolExecutor(3).map(job, [10, COUNT, 20]))
    """
    debug(device, source)


def test_an_exception_is_still_reported(debug):
    source = """
        import pytest
        with pytest.raises(RuntimeError, match="fail"):
            device.run(fail, 1)
    """
    debug("cpu", source)


def test_recorded_launches_are_checked(debug, device):
    source = """
        import pytest
        from planish.compute.rows import scatter

        values, rows, target = device.zeros(1, np.int32), device.zeros(1, np.int32), device.zeros(2, np.int32)
        scatter(device, values, rows, target)
        replay = device.record(lambda: scatter(device, values, rows, target))
        rows.fill(2)
        with pytest.raises(IndexError, match="index 2 is outside target, of length 2"):
            replay()
    """
    debug(device, source)


def test_each_mode_has_its_own_cached_code_and_then_needs_no_compiler(output_of, device, tmp_path):
    source = f"""
        import sys
        from planish.compute import choose_device
        from planish.compute.rows import arange

        device = choose_device({device!r})
        print(device.fetch(arange(device, 3)), "numba" in sys.modules)
    """
    cache = str(tmp_path / "cache")
    printed = [output_of(source, PLANISH_CACHE_DIR=cache, PLANISH_DEBUG=mode) for mode in "0101"]
    assert printed == ["[0 1 2] True"] * 2 + ["[0 1 2] False"] * 2


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the extra cuda12 or cuda13")
def test_checked_kernels_compile_for_cuda(debug):
    source = """
        from planish.compute.jit.compiler import compile_for_cuda

        try_access(device, 0, 0)
        outcome(device, use_examples, 1, device.empty((0, 3), np.float64), device.zeros(1, np.float64))
        outcome(device, lose_a_member, 1, device.full(1, 1, np.int64))
        outcome(device, wait_in_vain, 1, device.zeros(1, np.int32))
        for checked in (access, use_examples, lose_a_member, wait_in_vain):
            (signature,) = checked.loaded
            symbol, cubin = compile_for_cuda(checked, signature, (9, 0))
            assert symbol.encode() in cubin and b"planish_fault" in cubin
    """
    debug("cpu", source)

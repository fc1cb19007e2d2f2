import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from planish import memory
from planish.memory.allocation import pages

COUNT = pages.LEAST_BYTES // 8


def wait_for_expiry():
    deadline = time.monotonic() + 60
    while pages.spare_bytes() and time.monotonic() < deadline:
        time.sleep(0.01)
    return pages.spare_bytes()


@pytest.fixture
def source(kind):
    return memory.upload(np.arange(COUNT, dtype=np.float64).reshape(-1, 4), kind=kind)


def test_pages_come_back_with_the_last_view(source, monkeypatch):
    monkeypatch.setattr(pages, "KEEP_SECONDS", 5.0)  # for a busy machine
    first = source.download()
    address, row = first.ctypes.data, first[7]
    assert first.flags.carray and first.shape == source.shape and type(first) is np.ndarray
    del first
    source.fill(1)
    second = source.download()
    assert second.ctypes.data != address and row.tolist() == [28, 29, 30, 31]
    del row
    assert pages.spare_bytes() >= source.nbytes
    third = source.download()
    assert third.ctypes.data == address and (third == 1).all()


def test_threads_never_share_pages():
    def work(value):
        array = pages.new_array((COUNT,), np.dtype(np.float64))
        array[::4096] = value
        time.sleep(0.001)
        return (array[::4096] == value).all()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(200)))


def test_spare_pages_are_bounded_and_expire():
    arrays = [pages.new_array((pages.MOST_SPARE_BYTES // 3 + 1,), np.dtype(np.uint8)) for _ in range(3)]
    del arrays
    assert 0 < pages.spare_bytes() <= pages.MOST_SPARE_BYTES
    assert wait_for_expiry() == 0


def test_an_array_may_outlive_the_package():
    code = f"from planish import memory; kept = memory.empty({COUNT}, 'f8', kind='host').download()"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")

"""Processes that need the same code at once compile it once between them."""

RACER = """
import time
from pathlib import Path

from planish.compute.cache import machine_code
from planish.compute.rows import mark_nonzero

folder = Path(__file__).parent
(folder / f"{Path(__file__).stem}.ready").touch()

def build():
    while len(list(folder.glob("*.ready"))) < 3:
        time.sleep(0.01)
    time.sleep(0.2)
    print("built")
    return "symbol", b"code"

assert machine_code(mark_nonzero, (tuple,), "any target", build) == ("symbol", b"code")
"""


def test_one_of_three_processes_builds(python, tmp_path):
    racers = [python(RACER, PLANISH_CACHE_DIR=str(tmp_path / "cache")) for _ in range(3)]
    assert sorted(racer.communicate(timeout=300)[0] for racer in racers) == ["", "", "built\n"]
    assert len(list((tmp_path / "cache").iterdir())) == 1

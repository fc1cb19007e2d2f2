import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_counterpart_names_tests_that_exist():
    defined = {
        name
        for path in TESTS.rglob("test_*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text("utf-8"))
    }
    page = (TESTS.parent / "docs" / "memory-counterparts.md").read_text("utf-8")
    rows = [line for line in page.splitlines() if line.startswith("| ") and not line.endswith("| Test |")]
    assert len(rows) > 50
    for row in rows:
        named = set(re.findall(r"`(test_\w+)`", row))
        assert named and named <= defined, row

import json
import runpy
from pathlib import Path
from typing import NamedTuple

import pytest

import planish
from planish.cli import main
from planish.cli.console import COMPILING

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


class Ended(NamedTuple):
    status: int
    out: str
    err: list[str]

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error(self):
        """The one line of a refusal."""
        assert (self.status, self.out, len(self.err)) == (1, "", 1), self
        return self.err[0]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder. Words are split; paths are taken whole."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run(*parts):
        with pytest.raises(SystemExit) as ended:
            main(
                [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
            )
        out, err = capsys.readouterr()
        return Ended(ended.value.code, out, [line for line in err.splitlines() if COMPILING not in line])

    return run


@pytest.fixture
def plate(tmp_path):
    """The demo's mesh, which is also in the file plate.vtu."""
    mesh = runpy.run_path(str(DEMO))["plate"]()
    planish.write(tmp_path / "plate.vtu", mesh)
    return mesh

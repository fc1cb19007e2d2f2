"""Every Python block of the README and the manual runs, and so does every `planish` command in them."""

import dataclasses
import re
import shlex
from pathlib import Path

import demo
import numpy as np
import pytest
from deck_samples import write_job
from foam_samples import named_box
from su2_samples import flow

import planish
from planish.cli.app import app
from planish.io import write_solution
from planish.mesh.mesh import Group

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def python_cases():
    for page in PAGES:
        found = blocks(page, "python")
        if plain := [block for block in found if not block.startswith("# needs a GPU")]:
            yield pytest.param(plain, id=page.stem)
        if plain != found:
            yield pytest.param(found, id=f"{page.stem}-gpu", marks=pytest.mark.gpu)


def commands(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["planish"] and words[1] != "compile"]


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """A folder with the files that the pages name, each made of the example mesh."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    plate = demo.plate()
    named = dataclasses.replace(
        plate, point_data={}, groups=(Group("airfoil", 1, 3), Group("farfield", 1, 4))
    )
    planish.write("plate.vtu", plate)
    planish.write("flow.vtu", dataclasses.replace(plate, point_data={"mach": plate.point_data["front"]}))
    for name in ("wing.msh", "wing.su2", "cube.mesh"):
        planish.write(name, named)
    state = dataclasses.replace(named, point_data=flow(plate.points))
    planish.write("mesh.su2", state, solution="restart.csv")
    write_job(tmp_path)
    planish.write("part.msh", named_box())
    write_solution("cube.sol", {"size": np.full(len(plate.points), 0.1)}, plate)


@pytest.mark.parametrize("sources", list(python_cases()))
def test_python_blocks_run(samples, sources):
    scope = {"__name__": "__main__"}
    for source in sources:
        exec(compile(source, "<manual>", "exec"), scope)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_commands_succeed(samples, page):
    for words in commands(page):
        with pytest.raises(SystemExit) as ending:
            app(words)
        assert ending.value.code == 0, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_public_names_are_those_of_the_reference():
    reference = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in planish.__all__ if f"`{name}" not in reference] == []
    assert all(hasattr(planish, name) for name in planish.__all__)

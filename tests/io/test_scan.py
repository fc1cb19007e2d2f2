"""Untidy, damaged and lying files."""

import contextlib
import re
import tracemalloc
import warnings

import numpy as np
import pytest
from format_samples import ENCODINGS, assert_same, box, from_text, saved

from planish import PlanishError, read, write
from planish.io import FormatWarning
from planish.mesh.mesh import to_blocks

TEXTS = ("medit", "gmsh4", "gmsh2", "vtu", "vtk", "vtk5", "xdmf", "su2", "abaqus", "stl", "obj")
COMMENTS = {"medit": b"# Vertices 3", "su2": b"% NPOIN= 3", "abaqus": b"** *NODE", "obj": b"# v 1 2 3"}
UNTIDY = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "tabs": lambda text: re.sub(rb"(?<=\d) (?=\d)", b" \t", text),
    "indented": lambda text: text.replace(b"\n", b" \n  "),
    "blank lines": lambda text: re.sub(rb"(?<=[\d>])\n(?!planish)", b"\n\n", text),
    "fortran": lambda text: re.sub(rb"\b0\.5\b", b"5.0D-01", text),
    "bare exponent": lambda text: re.sub(rb"\b0\.5\b", b"+5.0-001", text),
}


def sample(folder, key):
    mesh = box(2)
    if key.startswith(("gmsh", "vt", "xdmf")):
        mesh.point_data, mesh.cell_data = {"p": mesh.points[:, 0]}, {"q": np.arange(8.0)}
        mesh.periodic = np.array([[6, 0], [7, 1], [8, 2]])
    return saved(folder, mesh, ENCODINGS[key][0], **ENCODINGS[key][1])


@pytest.mark.parametrize("key", TEXTS)
@pytest.mark.parametrize("change", UNTIDY)
def test_untidy_text_reads_like_clean_text(tmp_path, key, change):
    path = sample(tmp_path, key)
    clean, untidy = read(path), from_text(tmp_path, path.name, UNTIDY[change](path.read_bytes()))
    assert_same(untidy, clean)
    untidy.points[4] += 0.125
    assert_same(read(saved(tmp_path, untidy, path.name)), untidy)


@pytest.mark.parametrize("key", COMMENTS)
def test_comments_and_keyword_case_do_not_count(tmp_path, key):
    path = sample(tmp_path, key)
    clean = read(path)
    text = re.sub(rb"(?m)^\*?[A-Za-z_]+", lambda word: word[0].swapcase(), path.read_bytes())
    assert_same(from_text(tmp_path, path.name, text.replace(b"\n", b"\n" + COMMENTS[key] + b"\n")), clean)


@pytest.mark.parametrize("key", TEXTS)
@pytest.mark.parametrize("word", [b"0.5x", b"abc"])
def test_a_bad_number_is_shown_with_its_line(tmp_path, key, word):
    path = sample(tmp_path, key)
    head, _, tail = path.read_bytes().partition(b"1.0\t0.5" if key == "su2" else b" 0.5")
    with pytest.raises(PlanishError, match=rf"{path.name}: .*line \d+: .*{word.decode()}"):
        from_text(tmp_path, path.name, head + b" " + word + tail)


@pytest.mark.parametrize("key", ENCODINGS)
def test_empty_and_foreign_files_are_refused(tmp_path, key):
    name = ENCODINGS[key][0]
    others = [sample(tmp_path, other).read_bytes() for other in ("medit", "gmsh4b", "vtu", "su2", "abaqus")]
    owners = [(".mesh", ".meshb"), ".msh", ".vtu", ".su2", ".inp"]
    foreign = [text for text, owner in zip(others, owners, strict=True) if not name.endswith(owner)]
    for content in (b"", b" \n", bytes(range(256)), *foreign):
        with pytest.raises(PlanishError, match=f"cannot read .*{name}: "):
            from_text(tmp_path, name, content)


def outcome(path, content):
    """The mesh, unless the reader refuses the file or warns about it."""
    path.write_bytes(content)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            mesh = read(path)
        except PlanishError:
            return None
    assert all(warning.category is FormatWarning for warning in caught), caught[0]
    return None if caught else mesh


@pytest.mark.parametrize("key", ENCODINGS)
def test_a_cut_file_never_passes_for_a_smaller_mesh(tmp_path, key):
    path = sample(tmp_path, key)
    whole, content = read(path), path.read_bytes()
    for length in range(0, len(content), 3):
        mesh = outcome(path, content[:length])
        # These formats have no counts and no closing word: a cut between two lines leaves a valid file.
        if mesh is None or (
            key in ("abaqus", "obj", "stl") and content[:length].rsplit(b"\n", 1)[-1][:1] in b"*#gse"
        ):
            continue
        np.testing.assert_array_equal(mesh.points, whole.points, err_msg=str(length))
        np.testing.assert_array_equal(mesh.cells, whole.cells, err_msg=str(length))


def mutated(content, random):
    data = bytearray(content)
    at = int(random.integers(len(data)))
    numbers, lines = list(re.finditer(rb"\d+", content)), content.split(b"\n")
    line = int(random.integers(len(lines)))
    match random.integers(6):
        case 0:
            data[at] = random.integers(256)
        case 1:
            del data[at : at + int(random.integers(1, 20))]
        case 2:
            data[at : at + 4] = random.choice([2**31 - 1, -1, 0, 2**24, 7]).astype("<i4").tobytes()
        case 3 if numbers:
            words = [
                b"0",
                b"-1",
                b"1",
                b"3",
                b"2000000000",
                b"9" * 18,
                b"9" * 30,
                b"nan",
                b"1e999",
                b"1.5",
                b"",
            ]
            data[slice(*numbers[random.integers(len(numbers))].span())] = words[random.integers(len(words))]
        case 4:
            return b"\n".join(lines[:line] + lines[line + 1 :])
        case _:
            return b"\n".join([*lines[:line], lines[random.integers(len(lines))], *lines[line:]])
    return bytes(data)


def fuzz(path, seed, rounds):
    content, random = path.read_bytes(), np.random.default_rng(seed)
    for _ in range(rounds):
        mesh = outcome(path, mutated(content, random))
        if mesh is not None:
            assert np.isfinite(mesh.points).all()
            for block in to_blocks(mesh):
                assert block.vertices.min() >= 0 and block.vertices.max() < len(mesh.points)
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(PlanishError):
                write(path.with_stem("again"), mesh)
                path.with_stem("again").unlink()


@pytest.mark.parametrize("key", ENCODINGS)
def test_damage_gives_a_clear_error_or_a_usable_mesh(tmp_path, key):
    fuzz(sample(tmp_path, key), 0, 150)


@pytest.mark.parametrize("key", TEXTS)
def test_no_memory_is_taken_for_a_count_that_lies(tmp_path, key):
    path = sample(tmp_path, key)
    content = path.read_bytes()
    read(path)
    tracemalloc.start()
    for number in list(re.finditer(rb"(?<![.\d])(?:8|9|12)(?![.\d])", content))[:25]:
        outcome(path, content[: number.start()] + b"2000000000" + content[number.end() :])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000

import errno
import os
import stat

import pytest
from format_samples import box, saved

from planish import PlanishError, read, write
from planish.io import atomic, render


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), PlanishError)],
)
def test_a_failure_leaves_the_input_whole(tmp_path, monkeypatch, failure, raised):
    path = saved(tmp_path, box(3), "a.mesh")
    before = path.read_bytes()

    def failing(*columns):
        yield b"half a table"
        raise failure

    monkeypatch.setattr(render, "table", failing)
    with pytest.raises(raised):
        write(path, read(path))
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["a.mesh"]


def test_no_file_is_replaced_until_all_are_written(tmp_path):
    (tmp_path / "first").write_text("old")
    with pytest.raises(TypeError):
        atomic.save({tmp_path / "first": [b"new"], tmp_path / "second": [None]})
    assert (tmp_path / "first").read_text() == "old" and os.listdir(tmp_path) == ["first"]


def test_links_and_permissions_stay(tmp_path):
    target = saved(tmp_path, box(2), "target.vtu")
    target.chmod(0o640)
    (tmp_path / "link.vtu").symlink_to(target)
    write(tmp_path / "link.vtu", box(3))
    assert (tmp_path / "link.vtu").is_symlink() and len(read(target).cells) == 48
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    assert saved(tmp_path, box(2), "a.vtu").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_only_regular_files_are_replaced(tmp_path):
    (tmp_path / "a.vtu").mkdir()
    with pytest.raises(PlanishError, match="is a folder"):
        write(tmp_path / "a.vtu", box(2))

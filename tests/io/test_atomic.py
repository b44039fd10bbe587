"""A file appears whole or not at all, and replaces only what it may."""

import os
import subprocess
import sys

import pytest

from mct_nodes.io import atomic
from mct_nodes.io.atomic import OutputExistsError, written_whole

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")


@pytest.fixture(params=["native", "no unnamed files", "no hard links"])
def file_system(request, monkeypatch):
    def refuse(*paths, **options):
        raise PermissionError

    if request.param != "native":
        monkeypatch.setattr(atomic, "_unnamed_file", lambda folder, mode: None)
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)


def write(path, text, **options):
    with written_whole(path, **options) as draft:
        draft.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_that_appears_meanwhile_stays(tmp_path, file_system):
    with pytest.raises(OutputExistsError, match="appeared"), written_whole(tmp_path / "a", replace=False) as draft:
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    write(tmp_path / "b", "ours", replace=False)
    assert contents(tmp_path) == {"a": "theirs", "b": "ours"}


def test_a_failure_leaves_the_old_file_and_no_other(tmp_path, file_system):
    write(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), written_whole(tmp_path / "a") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"}


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
def test_permissions_pass_on_and_the_draft_is_private(tmp_path, file_system, mode):
    (path := tmp_path / "a").write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with written_whole(path) as draft:
        draft.write_text("new")
        assert draft.stat().st_mode & 0o077 == 0
    assert path.stat().st_mode & 0o777 == mode and path.stat().st_mtime > 0 and path.read_text() == "new"


@posix_only
def test_a_new_file_has_the_usual_permissions(tmp_path, file_system):
    write(tmp_path / "a", "new")
    (tmp_path / "b").touch()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "b").stat().st_mode


@posix_only
def test_a_link_is_written_through_only_when_replacing(tmp_path, file_system):
    (link := tmp_path / "link").symlink_to("real")
    with pytest.raises(OutputExistsError):
        write(link, "new", replace=False)
    for text in ("first", "second"):
        write(link, text)
        assert link.is_symlink() and contents(tmp_path) == {"link": text, "real": text}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has unnamed files")
def test_nothing_has_a_name_while_it_is_written(tmp_path):
    with written_whole(tmp_path / "a") as draft:
        draft.write_text("half")
        assert contents(tmp_path) == {}


@posix_only
def test_partial_files_of_killed_runs_are_removed_and_those_of_live_runs_stay(tmp_path):
    dead, live = (tmp_path / f"{atomic.PARTIAL_PREFIX}{name}" for name in ("dead", "live"))
    dead.touch()
    hold = "import fcntl, sys; f = open(sys.argv[1], 'w'); fcntl.flock(f, fcntl.LOCK_EX); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, live], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write(tmp_path / "a", "new")
        writer.communicate(b"\n")
    assert set(contents(tmp_path)) == {"a", live.name}

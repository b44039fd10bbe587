"""Writes a file whole or not at all, and leaves nothing behind if the process is killed."""

import errno
import functools
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError

if sys.platform != "win32":
    import fcntl

PARTIAL_PREFIX = ".mct-partial-"
OPEN_FILES = Path("/proc/self/fd")


class OutputExistsError(InputError):
    """A file is at the output, and was left as it is."""


@contextmanager
def written_whole(path: Path, replace: bool = True) -> Iterator[Path]:
    """A path to write to, whose content appears at `path` if the block succeeds.

    The path has no suffix, and only this process can open it. Close it before the block ends. With `replace`, a file
    at `path` passes on its permissions, and a symbolic link is written through. Without it, whatever is at `path`
    when the block ends stays, and OutputExistsError is raised.
    """
    goal = Path(os.path.realpath(path)) if replace else path
    goal.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(goal.parent)
    replacing = replace and goal.exists()
    if replacing and not goal.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    hidden = goal.with_name(PARTIAL_PREFIX + uuid.uuid4().hex)
    try:
        with _draft(hidden, 0o600 if replacing else 0o666) as draft:
            yield draft
            if replace and goal.exists():
                _copy_access(goal, draft)
        if replace:
            hidden.replace(goal)
        else:
            _rename_without_replacing(hidden, goal)
    finally:
        hidden.unlink(missing_ok=True)


@contextmanager
def _draft(hidden: Path, mode: int) -> Iterator[Path]:
    """A new file, locked while it is written, that is at `hidden` afterwards. On Linux it has no name until then."""
    unnamed = _unnamed_file(hidden.parent, mode)
    descriptor = os.open(hidden, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode) if unnamed is None else unnamed
    try:
        with suppress(OSError):  # some network file systems have no locks
            _lock(descriptor)
        yield hidden if unnamed is None else OPEN_FILES / str(unnamed)
        if unnamed is not None:
            # The unused src_dir_fd makes Python call linkat, which can follow the link in /proc.
            os.link(OPEN_FILES / str(unnamed), hidden, src_dir_fd=unnamed)
    finally:
        os.close(descriptor)


def _unnamed_file(folder: Path, mode: int) -> int | None:
    if sys.platform == "linux" and OPEN_FILES.is_dir():
        with suppress(OSError):  # FAT and network file systems have none
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def _lock(descriptor: int) -> None:
    """Raises if another process holds it. Windows needs no lock, since it does not delete open files."""
    if sys.platform != "win32":
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@functools.lru_cache(maxsize=4096)
def _remove_abandoned(folder: Path) -> None:
    """Deletes the partial files of killed processes, once for each folder."""
    for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
        with suppress(OSError):
            with partial.open("r+b") as file:
                _lock(file.fileno())
            partial.unlink()


def _copy_access(old: Path, new: Path) -> None:
    """Owner, group, mode and extended attributes, which hold Linux's ACLs, as far as the system allows."""
    if sys.platform == "win32":
        return
    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, owner, group)
    with suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)
    if new.stat().st_gid != status.st_gid:  # the old group's rights must not pass to another group
        new.chmod(status.st_mode & 0o707)


def _rename_without_replacing(source: Path, goal: Path) -> None:
    try:
        try:
            os.link(source, goal)
        except FileExistsError:
            raise
        except OSError:  # without hard links, as on a memory card, an empty file claims the name
            goal.touch(exist_ok=False)
            source.replace(goal)
    except FileExistsError:
        raise OutputExistsError(f"{goal} appeared during the run, and was left as it is.") from None

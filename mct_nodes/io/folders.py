"""Finds the pictures in a folder."""

import os
from pathlib import Path
from typing import NamedTuple

from .atomic import PARTIAL_PREFIX
from .formats import SUBSTITUTES, WRITTEN

PICTURE_SUFFIXES = (*WRITTEN, *SUBSTITUTES)
# What operating systems leave in folders, in lower case. It is not worth a mention.
CLUTTER = ("._", ".ds_store", ".localized", ".directory", "thumbs.db", "desktop.ini", PARTIAL_PREFIX)


class Listing(NamedTuple):
    """Relative paths, in order."""

    found: list[str]
    skipped: list[str]  # other files, hidden files, and hidden folders, which end in a separator


def list_folder(folder: Path, suffixes: tuple[str, ...] = PICTURE_SUFFIXES) -> Listing:
    """A subfolder that cannot be opened counts as found, so that it is named as a failure and not passed over."""
    found, skipped, roots = [], [], {folder.resolve()}

    def unopened(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise error
        found.append(str(Path(error.filename).relative_to(folder)))

    for parent, folders, files in os.walk(folder, onerror=unopened, followlinks=True):
        here = Path(parent)
        prefix = "".join(part + os.sep for part in here.relative_to(folder).parts)
        skipped += [prefix + name + os.sep for name in folders if name[0] == "."]
        folders[:] = [name for name in sorted(folders) if name[0] != "." and _is_new(here / name, roots)]
        for name in files:
            if name[0] != "." and name.lower().endswith(suffixes):
                found.append(prefix + name)
            elif not name.lower().startswith(CLUTTER):
                skipped.append(prefix + name)
    return Listing(*(sorted(names, key=lambda name: name.replace(os.sep, "\0")) for names in (found, skipped)))


def picture_names(folder: Path) -> list[str]:
    return list_folder(folder).found


def _is_new(folder: Path, roots: set[Path]) -> bool:
    """False for a link back to what is being walked, which would list pictures twice or for ever."""
    if not folder.is_symlink():
        return True
    goal = folder.resolve()
    if roots.intersection([goal, *goal.parents]) or goal in folder.parent.resolve().parents:
        return False
    roots.add(goal)
    return True


def find_pictures(folder: Path) -> list[Path]:
    return [folder / name for name in picture_names(folder)]


def pairing_name(relative: Path | str) -> str:
    """The same for two versions of a picture, whatever their extensions and case."""
    return os.path.splitext(relative)[0].casefold()  # noqa: PTH122

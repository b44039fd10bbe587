"""Finds the pictures in a folder."""

import os
from pathlib import Path

from .images import SAVE_OPTIONS

# Some of these cannot be read. Listing them gets them named as failures, not skipped as if they were no pictures.
PICTURE_SUFFIXES = (*SAVE_OPTIONS, ".jfif", ".jpe", ".gif", ".ppm", ".bmp", ".heic", ".heif", ".jxl")


def picture_names(folder: Path) -> list[str]:
    """The relative paths of all pictures below a folder, in order, leaving out hidden files and folders.

    A subfolder that cannot be opened is listed too, so that it is named as a failure and not passed over.
    """
    found, roots = [], {folder.resolve()}

    def shut(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise error
        found.append(str(Path(error.filename).relative_to(folder)))

    for parent, folders, files in os.walk(folder, onerror=shut, followlinks=True):
        here = Path(parent)
        folders[:] = [name for name in sorted(folders) if name[0] != "." and _is_new(here / name, roots)]
        prefix = "".join(part + os.sep for part in here.relative_to(folder).parts)
        found += [prefix + name for name in files if name[0] != "." and name.lower().endswith(PICTURE_SUFFIXES)]
    return sorted(found, key=lambda name: name.replace(os.sep, "\0"))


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

"""Decides which file each picture on the command line becomes, so that none is lost."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.folders import PICTURE_SUFFIXES, find_pictures
from ..io.images import SAVE_OPTIONS, save_options


class Job(NamedTuple):
    source: Path
    output: Path
    name: Path  # below the folder that it was found in


def plan(
    inputs: Sequence[Path], output: str, overwrite: bool, guides: Sequence[Path] = ()
) -> tuple[list[Job], list[str]]:
    """The jobs that are safe to do, and a message for each input that has none. `guides` are never replaced."""
    jobs, problems = _destinations(inputs, output)
    sources = {_identity(job.source) for job in jobs}
    protected = {_identity(path) for path in guides}
    claims = Counter(_identity(job.output) for job in jobs)
    safe = []
    for job in jobs:
        identity = _identity(job.output)
        if claims[identity] > 1:
            problems.append(f"{job.source} and another input would both become {job.output}. Rename one.")
        elif identity in protected or (identity in sources and identity != _identity(job.source)):
            problems.append(f"{job.source} would replace the input {job.output}. Choose another output.")
        elif os.path.lexists(job.output) and not overwrite:
            problems.append(f"{job.output} exists already. Choose another output, or add --overwrite.")
        else:
            safe.append(job)
    return safe, problems


def _destinations(inputs: Sequence[Path], output: str) -> tuple[list[Job], list[str]]:
    target = Path(output)
    is_folder = target.is_dir() or output.endswith(("/", os.sep))
    if not is_folder and len(inputs) == 1 and inputs[0].is_file() and target.suffix:
        save_options(target)
        return [Job(inputs[0], target, Path(inputs[0].name))], []
    if not is_folder and (target.exists() or target.suffix.lower() in PICTURE_SUFFIXES):
        if missing := [path for path in inputs if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist.")
        raise InputError(f"The output {target} is a file name, but these inputs need a folder.")

    jobs: dict[Path, Job] = {}
    problems = []
    for given in inputs:
        found = _pictures_in(given, target) if given.is_dir() else {given: Path(given.name)}
        if not given.exists() or not found:
            problems.append(f"{given} holds no pictures." if given.is_dir() else f"{given} does not exist.")
            continue
        for source, name in found.items():
            writable = name if name.suffix.lower() in SAVE_OPTIONS else name.with_suffix(".png")
            jobs.setdefault(source.absolute(), Job(source, target / writable, name))
    return list(jobs.values()), problems


def _pictures_in(folder: Path, target: Path) -> dict[Path, Path]:
    """Each with its name below the folder. An output folder inside it holds results, not inputs."""
    root, results = folder.resolve(), target.resolve()
    names = {path: path.relative_to(folder) for path in find_pictures(folder)}
    if root.is_relative_to(results):
        return names
    return {path: name for path, name in names.items() if not path.parent.resolve().is_relative_to(results)}


def _identity(path: Path) -> str:
    """Ignores case, as Windows and macOS do."""
    return str(path.resolve()).casefold()

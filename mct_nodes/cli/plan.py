"""Decides which file each picture on the command line becomes, so that none is lost."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..io.folders import PICTURE_SUFFIXES, list_folder
from ..io.formats import REFUSED, SUBSTITUTES, WRITTEN, check_suffix, format_for

NAMES_SHOWN = 10  # of the skipped files of one suffix


class Job(NamedTuple):
    source: Path
    output: Path
    name: Path  # below the folder that it was found in


class VideoRules(NamedTuple):
    suffixes: tuple[str, ...]
    writable: tuple[str, ...]  # in an output folder, any other becomes the first
    preferred: bool  # whether a folder that holds both gives its videos and not its pictures

    def cover(self, path: Path) -> bool:
        return path.suffix.lower() in self.suffixes


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)  # those that are safe to do
    problems: list[str] = field(default_factory=list)  # a message for each input that has no job
    skipped: list[Path] = field(default_factory=list)  # what the folders hold besides the inputs


def make_plan(
    inputs: Sequence[Path], output: str, overwrite: bool, protected: Sequence[Path], videos: VideoRules
) -> Plan:
    """The `protected` files are never replaced."""
    plan = _destinations(inputs, output, videos)
    sources = {_identity(job.source) for job in plan.jobs}
    kept = {_identity(path) for path in protected}
    claims = Counter(_identity(job.output) for job in plan.jobs)
    jobs, plan.jobs = plan.jobs, []
    for job in jobs:
        identity = _identity(job.output)
        if claims[identity] > 1:
            plan.problems.append(f"{job.source} and another input would both become {job.output}. Rename one.")
        elif identity in kept or (identity in sources and identity != _identity(job.source)):
            plan.problems.append(f"{job.source} would replace the input {job.output}. Choose another output.")
        elif os.path.lexists(job.output) and not overwrite:
            plan.problems.append(f"{job.output} exists already. Choose another output, or add --overwrite.")
        else:
            plan.jobs.append(job)
    return plan


def describe_skipped(paths: Sequence[Path]) -> list[str]:
    """A line for each suffix, so that a thousand sidecar files do not bury the one that matters."""
    by_suffix = defaultdict(list)
    for path in paths:
        by_suffix[path.suffix.lower()].append(str(path))
    return [
        f"Skipped: {', '.join(names[:NAMES_SHOWN])}"
        + (f" and {len(names) - NAMES_SHOWN} more of that kind" if names[NAMES_SHOWN:] else "")
        for names in by_suffix.values()
    ]


def _destinations(inputs: Sequence[Path], output: str, videos: VideoRules) -> Plan:
    target = Path(output)
    is_folder = target.is_dir() or output.endswith(("/", os.sep))
    if not is_folder and len(inputs) == 1 and inputs[0].is_file() and target.suffix:
        if not videos.cover(inputs[0]):
            format_for(target)
        elif target.suffix.lower() not in videos.writable:
            raise InputError(f"{target} cannot be written: its name must end in one of {', '.join(videos.writable)}.")
        return Plan([Job(inputs[0], target, Path(inputs[0].name))])
    if not is_folder and (target.exists() or target.suffix.lower() in PICTURE_SUFFIXES or videos.cover(target)):
        if missing := [path for path in inputs if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist.")
        raise InputError(f"The output {target} is a file name, but these inputs need a folder.")

    plan, names = Plan(), dict[Path, tuple[Path, Path]]()
    for given in inputs:
        found = _found_in(given, target, videos, plan) if given.is_dir() else {given: Path(given.name)}
        if not given.exists() or not found:
            plan.problems.append(
                f"{given} holds no pictures or videos." if given.is_dir() else f"{given} does not exist."
            )
            continue
        for source, name in found.items():
            names.setdefault(source.absolute(), (source, name))
    for source, name in names.values():
        try:
            check_suffix(source)
            plan.jobs.append(Job(source, target / _writable(name, videos), name))
        except InputError as error:
            plan.problems.append(str(error))
    return plan


def _writable(name: Path, videos: VideoRules) -> Path:
    suffix = name.suffix.lower()
    if videos.cover(name):
        return name if suffix in videos.writable else name.with_suffix(videos.writable[0])
    return name if suffix in WRITTEN else name.with_suffix(SUBSTITUTES.get(suffix, ".png"))


def _found_in(folder: Path, target: Path, videos: VideoRules, plan: Plan) -> dict[Path, Path]:
    """Each with its name below the folder. An output folder inside it holds results, not inputs."""
    root, results = folder.resolve(), target.resolve()

    def is_input(name: str) -> bool:
        return root.is_relative_to(results) or not (folder / name).parent.resolve().is_relative_to(results)

    listing = list_folder(folder, (*PICTURE_SUFFIXES, *REFUSED, *videos.suffixes))
    found = [Path(name) for name in filter(is_input, listing.found)]
    # Videos take far longer, so a phone's folder gives only its photos unless the mode is one for videos.
    taken = [name for name in found if videos.cover(name) == videos.preferred] or found
    plan.skipped += [folder / name for name in filter(is_input, listing.skipped)]
    plan.skipped += [folder / name for name in sorted(set(found) - set(taken))]
    return {folder / name: name for name in taken}


def _identity(path: Path) -> str:
    """Ignores case, as Windows and macOS do."""
    return str(path.resolve()).casefold()

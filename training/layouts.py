"""Works out which files in a data folder make up each example."""

from collections import defaultdict
from pathlib import Path

from mct_nodes import InputError
from mct_nodes.files import find_pictures, pairing_name

Example = tuple[Path, ...]  # (photo,) or (input, target)


def find_examples(folder: Path) -> tuple[list[Example], list[str]]:
    """The examples, and a message for each picture that cannot be in one."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    if "input" in children and "target" in children:
        return _pair(children["input"], children["target"])
    if "input" in children or "target" in children:
        raise InputError(f"{folder} has only one of input/ and target/. Pairs need both.")
    if "traina" in children or "trainb" in children:
        raise InputError(f"{folder} holds unpaired sets. This task needs plain photos, or input/ and target/.")
    return [(path,) for path in find_pictures(folder)], []


def _pair(inputs: Path, targets: Path) -> tuple[list[Example], list[str]]:
    by_name: dict[Path, list[Path]] = defaultdict(list)
    for target in find_pictures(targets):
        by_name[pairing_name(target.relative_to(targets))].append(target)
    pairs: list[Example] = []
    problems = []
    for source in find_pictures(inputs):
        name = pairing_name(source.relative_to(inputs))
        # RESIDE calls the hazy versions of 1400.png 1400_3.png or 1400_0.8_0.2.jpg.
        while name not in by_name and name.name.rpartition("_")[0]:
            name = name.parent / name.name.rpartition("_")[0]
        partners = by_name.get(name, [])
        if len(partners) > 1:
            partners = [path for path in partners if path.suffix.lower() == source.suffix.lower()] or partners
        if len(partners) == 1:
            pairs.append((source, partners[0]))
        elif partners:
            problems.append(f"{source} has several possible partners: {', '.join(path.name for path in partners)}.")
        else:
            problems.append(f"{source} has no partner in {targets}.")
    used = {pair[1] for pair in pairs}
    unused = [path for paths in by_name.values() for path in paths if path not in used]
    return pairs, problems + [f"{path} has no partner in {inputs}." for path in unused]

"""Works out which files in a data folder make up each example."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mct_nodes import InputError
from mct_nodes.io.folders import pairing_name, picture_names

from .splits import Names, in_test_split

# Folders of inputs, each with the names that its targets may have: ours, RESIDE's and those of FiveK's exports.
PARTNERS = {
    "input": ("target", "gt", "expertc", "expertc_gt", "user-c", "tiff16_c", "c"),
    "raw": ("c", "expertc", "tiff16_c"),
    "hazy": ("clear", "gt"),
    "haze": ("clear", "gt"),
    "its_haze": ("its_clear",),
    "synthetic": ("original",),
}
MAX_DEPTH = 2


class Examples:
    """File names, packed: as Path objects, 100,000 pairs would take more memory than a small network."""

    def __init__(self, folder: Path, names: Iterable[Names]) -> None:
        self.folder = folder
        self.names = np.array([tuple(map(os.fsencode, example)) for example in names], np.bytes_)

    @property
    def paired(self) -> bool:
        return self.names.shape[1:] == (2,)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Path, ...]:
        return tuple(self.folder / os.fsdecode(name) for name in self.names[index])


class Layout(NamedTuple):
    examples: Examples  # photos, pairs, or the domain to translate from
    problems: list[str]  # what was left out, and why
    goal: Examples | None = None
    photos: Examples | None = None  # beside the two domains


def find_examples(
    folder: Path, test: bool = False, unpaired: bool = False, backwards: bool = False, without: Path | None = None
) -> Layout:
    """The folder's training split, or its `test` split, less what lies in the folder `without`.

    `backwards` translates domain B into A. `unpaired` makes two such sets out of pairs.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    children = _children(folder)
    problems: list[str] = []

    def photos(root: Path) -> Examples:
        found = _photos(root, without)
        return Examples(root, found if test else _split(root, found, False, problems))

    domains = [f"{'test' if test else 'train'}{side}" for side in "AB"]
    if children.keys() & {"traina", "trainb", "testa", "testb"}:
        if missing := [name for name in domains if name.lower() not in children]:
            raise InputError(f"{folder} lacks {missing[0]}/. Unpaired sets need {domains[0]}/ and {domains[1]}/.")
        first, second = (photos(children[name.lower()]) for name in domains[:: -1 if backwards else 1])
        return Layout(first, problems, second, photos(children["photos"]) if "photos" in children else None)

    found = list(_paired_folders(folder, MAX_DEPTH))
    if not found:
        if children.keys() & {"input", "target"}:
            raise InputError(f"{folder} has only one of input/ and target/. Pairs need both.")
        if unpaired:
            raise InputError(f"--unpaired needs input/ and target/, or trainA/ and trainB/, and {folder} has neither.")
        return Layout(photos(folder), problems)

    pairs = _split(folder, [pair for sides in found for pair in _pair(folder, *sides, problems)], test, problems)
    if not unpaired:
        return Layout(Examples(folder, pairs), problems)
    # As the paper does with FiveK: no scene is on both sides.
    targets = sorted({target for _, target in pairs})[::2]
    taken = set(targets)
    inputs = [(source,) for source, target in pairs if target not in taken]
    return Layout(Examples(folder, inputs), problems, Examples(folder, zip(targets)))


def _children(folder: Path) -> dict[str, Path]:
    with os.scandir(folder) as entries:
        return {entry.name.lower(): Path(entry) for entry in entries if entry.is_dir() and entry.name[0] != "."}


def _photos(folder: Path, without: Path | None) -> list[Names]:
    skipped: tuple[str, ...] = ()
    if without and without.resolve().is_relative_to(folder.resolve()):
        skipped = (f"{without.resolve().relative_to(folder.resolve())}{os.sep}",)
    return [(name,) for name in picture_names(folder) if not name.startswith(skipped)]


def _paired_folders(folder: Path, depth: int) -> Iterator[tuple[Path, Path]]:
    children = _children(folder)
    known = ((inputs, targets) for inputs, names in PARTNERS.items() for targets in names)
    if found := next((sides for sides in known if children.keys() >= set(sides)), None):
        yield children[found[0]], children[found[1]]
    elif depth:
        for child in sorted(children.values()):
            yield from _paired_folders(child, depth - 1)


def _split(folder: Path, examples: list[Names], test: bool, problems: list[str]) -> list[Names]:
    """The training or the test examples. A folder without a test split is scored whole."""
    marks = in_test_split(folder, examples, problems)
    if not any(marks):
        return examples
    if all(marks) and not test:
        raise InputError(f"{folder} holds only test or validation examples, which are not for training.")
    if not test and len(examples[0]) == 1:  # a photographer's folder may be called "test" by chance
        first = examples[marks.index(True)][0]
        problems.append(f"{sum(marks)} photos of a test or validation split, such as {folder / first}.")
    return [example for example, mark in zip(examples, marks, strict=True) if mark == test]


def _pair(folder: Path, inputs: Path, targets: Path, problems: list[str]) -> Iterator[Names]:
    by_name: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for target in picture_names(targets):
        by_name[pairing_name(target)] += (target,)
    sources, used = picture_names(inputs), set()
    if not sources and any(inputs.rglob("*.[dD][nN][gG]")):
        raise InputError(f"{inputs} holds raw DNG files. Export them as TIFF, PNG or JPEG first.")
    input_folder, target_folder = (f"{side.relative_to(folder)}{os.sep}" for side in (inputs, targets))
    flat = not any(os.sep in name for name in by_name)  # RESIDE spreads only its hazy pictures over subfolders
    names = [pairing_name(source.rpartition(os.sep)[2] if flat else source) for source in sources]
    homes: dict[str, set[str]] = defaultdict(set)
    for source, name in zip(sources, names, strict=True):
        homes[name].add(source.rpartition(os.sep)[0])
    for source, name in zip(sources, names, strict=True):
        scene = _scene(name, by_name)
        partners = by_name.get(scene, ())
        if partners and len(homes[name]) > 1:
            problems.append(f"{inputs / source} has namesakes in other folders, and {targets} has only {partners[0]}.")
            continue
        if partners and scene != name and (scene in homes or not _has_versions(scene, inputs)):
            problems.append(f"{inputs / source} has no partner in {targets}; {partners[0]} may be another picture's.")
            continue
        if len(partners) > 1:
            suffix = Path(source).suffix.lower()
            partners = tuple(other for other in partners if other.lower().endswith(suffix)) or partners
        if len(partners) == 1:
            used.add(partners[0])
            yield input_folder + source, target_folder + partners[0]
        elif partners:
            problems.append(f"{inputs / source} has several possible partners: {', '.join(partners)}.")
        else:
            problems.append(f"{inputs / source} has no partner in {targets}.")
    unused = (name for names in by_name.values() for name in names if name not in used)
    problems += [f"{targets / name} has no partner in {inputs}." for name in unused]


def _scene(name: str, targets: Container[str]) -> str:
    """RESIDE calls the hazy versions of 1400.png 1400_3.png or 1400_0.8_0.2.jpg."""
    while name not in targets and "_" in name.rpartition(os.sep)[2][1:]:
        name = name.rpartition("_")[0]
    return name


def _has_versions(scene: str, inputs: Path) -> bool:
    """Outside haze sets and numbered scenes, beach_2.jpg is more likely a second photo than a version of beach.jpg."""
    return "haz" in inputs.name.lower() or scene.rpartition(os.sep)[2].isdigit()

"""Finds the examples that belong to a test or validation split, by their folders or by a list of names."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from pathlib import Path

Names = tuple[str, ...]  # (photo,) or (input, target), relative to the data folder

# Such as test, testA, Test_Set, val2017, eval15, fivek-test or SOTS.
SPLIT_NAME = re.compile(
    r"(.*[-_ ])?(test(s|ing)?|val(id(ation)?)?|eval(uation)?|sots|hsts)"
    r"[-_ ]?(set|data|split|list|images|[ab])?[-_ ]?\d*",
    re.IGNORECASE,
)


def in_test_split(folder: Path, examples: list[Names], problems: list[str]) -> list[bool]:
    """For each example. Every input that shares a target with a test example is one too."""
    names = {name for example in examples for name in example}
    parents = {os.path.dirname(name) for name in names}  # noqa: PTH120
    folders = {each for parent in parents for each in (Path(parent), *Path(parent).parents)}
    test_parents = {parent for parent in parents if any(map(SPLIT_NAME.fullmatch, Path(parent).parts))}
    marked = {name for name in names if os.path.dirname(name) in test_parents}  # noqa: PTH120
    for path in sorted(path for each in folders for path in (folder / each).glob("*.[tT][xX][tT]")):
        if SPLIT_NAME.fullmatch(path.stem):
            marked.update(_listed(path, names, problems))
    scenes = {example[-1] for example in examples if not marked.isdisjoint(example)}
    return [example[-1] in scenes for example in examples]


def _listed(path: Path, names: set[str], problems: list[str]) -> Iterator[str]:
    """The pictures that a list names, whatever the case, extension and leading folders that it gives them."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[_stem(_parts(name)[0])].append(name)

    def matches(entry: str) -> list[str]:
        file, *folders = _parts(entry)
        found = by_stem.get(file) or by_stem.get(_stem(file), [])
        shared = [sum(takewhile(bool, map(eq, folders, _parts(name)[1:]))) for name in found]
        return [name for name, count in zip(found, shared, strict=True) if count == max(shared)]

    content, unknown = path.read_bytes(), []
    for line in filter(str.strip, content.decode(json.detect_encoding(content), "surrogateescape").splitlines()):
        # A line is one name, or columns such as an input and its target.
        found = matches(line) or [name for field in re.split(r"[\s,;]+", line) for name in matches(field)]
        yield from found
        if not found:
            unknown.append(line.strip())
    if unknown:
        problems.append(f"{len(unknown)} of the names in {path} match no picture, such as {unknown[0]!r}.")


def _parts(name: str) -> list[str]:
    """The file's name, then its folders from the innermost outwards."""
    return re.split(r"[\\/]+", unicodedata.normalize("NFC", name.strip().strip("\"'")).casefold())[::-1]


def _stem(file: str) -> str:
    return file.rpartition(".")[0] or file

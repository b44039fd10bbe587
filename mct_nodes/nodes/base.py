"""The base class of the nodes, shared inputs, and how a node reports."""

import logging
from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor

from .. import Curves
from ..curves import FRAME_MODES
from ..host import host
from ..ops.slicing import MAX_STRENGTH

Schema = dict[str, dict[str, tuple[Any, dict[str, Any]]]]


Output = tuple[Any, ...] | dict[str, Any]


MAX_FRAME = 10_000_000
log = logging.getLogger("mct")


def field(kind: str | list[str], tooltip: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    return kind, {"tooltip": tooltip, **options}


def frames_field() -> tuple[Any, dict[str, Any]]:
    return field(
        list(FRAME_MODES),
        "How to read a batch. auto keeps each shot of a clip steady, and unrelated pictures independent. "
        "separate takes each picture alone. locked gives the whole batch one global grade.",
        default="auto",
    )


def strength_field() -> tuple[Any, dict[str, Any]]:
    tooltip = "0 changes nothing, 1 applies the curves, 2 doubles their effect."
    return field("FLOAT", tooltip, default=1.0, min=0.0, max=MAX_STRENGTH, step=0.05)


def reported(
    result: tuple[Any, ...], warnings: Sequence[str] = (), facts: Sequence[str] = (), picture: Tensor | None = None
) -> Output:
    """The node's outputs, and what it shows on itself. Warnings also go to the log."""
    for warning in warnings:
        log.warning("MCT: %s", warning)
    shown = {} if picture is None else host.show_images(picture)
    if texts := [*facts, *warnings]:
        host.show(" ".join(texts))
        shown["text"] = texts
    return {"ui": shown, "result": result} if shown else result


def shots_found(curves: Curves) -> list[str]:
    if curves.shots is None:
        return []
    if curves.shots == len(curves):
        return [f"{len(curves)} separate pictures."]
    return [f"{len(curves)} frames, {curves.shots} shot{'s' * (curves.shots > 1)}."]


class Node:
    CATEGORY = "MCT"
    FUNCTION = "run"
    TITLE: ClassVar[str]
    SEARCH_ALIASES: ClassVar[Sequence[str]]

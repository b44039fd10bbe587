"""The base class of the nodes, shared inputs, and how a node reports."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from .. import Curves
from ..curves import FRAME_MODES
from ..errors import InputError
from ..host import fingerprint, host
from ..ops.slicing import MAX_STRENGTH
from ..utils.precision import full_precision

Schema = dict[str, dict[str, tuple[Any, dict[str, Any]]]]
Output = tuple[Any, ...] | dict[str, Any]

MAX_FRAME = 10_000_000
log = logging.getLogger("mct")


def field(kind: str | list[str], tooltip: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    return kind, {"tooltip": tooltip, **options}


def model_field(default: str = "dehaze-lite.safetensors") -> tuple[Any, dict[str, Any]]:
    tooltip = "The weights, named task-backbone. Start with a lite one. Put your own in ComfyUI's models/mct folder."
    return field(host.model_names(), tooltip, default=default)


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
    result: tuple[Any, ...],
    warnings: Sequence[str] = (),
    facts: Sequence[str] = (),
    picture: Tensor | None = None,
    saved: Path | None = None,
) -> Output:
    """The node's outputs, and what web/notices.js shows on it. Warnings also go to the log."""
    for warning in warnings:
        log.warning("MCT: %s", warning)
    shown = {} if picture is None else host.show_images(picture)
    if saved is not None:
        shown["files"] = [host.output_entry(saved)]
        facts = [f"Saved {saved.name}.", *facts]
    if facts or warnings:
        shown |= {"text": [*facts, *warnings], "warnings": list(warnings)}
    return {"ui": shown, "result": result} if shown else result


def validated(find: Callable[[str], Path], name: str | None) -> str | bool:
    """For VALIDATE_INPUTS: the reason why the file cannot be found, in place of ComfyUI's "Value not in list"."""
    try:
        return name is None or bool(find(str(name)))  # a linked input is not known yet
    except InputError as error:
        return str(error)


def shots_found(curves: Curves) -> list[str]:
    if curves.shots is None:
        return []
    if curves.shots == len(curves):
        return [f"{len(curves)} separate pictures."]
    return [f"{len(curves)} frames, {curves.shots} shot{'s' * (curves.shots > 1)}."]


class Node:
    CATEGORY = "MCT"
    FUNCTION = "run"
    HAS_INTERMEDIATE_OUTPUT = True  # has ComfyUI send a cached node's notices again
    TITLE: ClassVar[str]
    SEARCH_ALIASES: ClassVar[Sequence[str]]

    def __init_subclass__(cls) -> None:
        """Another pack may have left autocast on, or the default dtype at float16."""
        if run := vars(cls).get(cls.FUNCTION):
            setattr(cls, cls.FUNCTION, full_precision()(run))


class ModelNode(Node):
    """A node with a `model` widget."""

    @classmethod
    def VALIDATE_INPUTS(cls, model: str | None = None) -> str | bool:
        return validated(host.model_path, model)

    @classmethod
    def IS_CHANGED(cls, model: str | None = None, **_: object) -> str | None:
        return model and fingerprint(host.model_path(model))

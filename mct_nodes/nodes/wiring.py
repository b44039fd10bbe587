"""Reads the running prompt's graph, to find a mistake that no node can see in its own inputs."""

from typing import Any

from ..host import Prompt

PREFIX = "MCT"


def squashed_side(prompt: Prompt, slice_id: str) -> int | None:
    """The side of the square, if this Curve Slice grades Downsample's square copy and that is the graph's result.

    A copy that goes on to another node of this pack, as between chained models, is no mistake.
    """
    return (
        _square_side(prompt, prompt[slice_id]["inputs"].get("image"), set()) if _is_result(prompt, slice_id) else None
    )


def _square_side(prompt: Prompt, value: Any, seen: set[str]) -> int | None:
    if not _is_link(value) or value[0] in seen or value[0] not in prompt:
        return None
    seen.add(value[0])
    kind, inputs = prompt[value[0]]["class_type"], prompt[value[0]]["inputs"]
    if kind == "MCTDownsample":
        return None if inputs.get("keep_shape") or _is_link(inputs.get("size")) else int(inputs["size"])
    upstream = [inputs.get("image")] if kind.startswith(PREFIX) else inputs.values()
    return next(filter(None, (_square_side(prompt, each, seen) for each in upstream)), None)


def _is_result(prompt: Prompt, slice_id: str) -> bool:
    """Whether the output reaches an end of the graph through the nodes of others alone."""
    users: dict[str, set[str]] = {}
    for user, node in prompt.items():
        for value in filter(_is_link, node["inputs"].values()):
            users.setdefault(value[0], set()).add(user)
    waiting, seen = set(users.get(slice_id, ())), set()
    while waiting:
        seen.add(user := waiting.pop())
        if not prompt[user]["class_type"].startswith(PREFIX):
            if user not in users:
                return True
            waiting |= users[user] - seen
    return False


def _is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)

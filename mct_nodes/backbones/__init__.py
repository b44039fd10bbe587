"""The networks. A new one is a file here and a row in one of these tables."""

from collections.abc import Mapping

from .base import Backbone, StyleBackbone
from .lite import Lite
from .lite_style import LiteStyle

BACKBONES: dict[str, type[Backbone]] = {"lite": Lite}
STYLE_BACKBONES: dict[str, type[StyleBackbone]] = {"lite": LiteStyle}


def backbones_for(task: object) -> Mapping[str, type[Backbone]]:
    return STYLE_BACKBONES if task == "style" else BACKBONES


__all__ = ["BACKBONES", "STYLE_BACKBONES", "Backbone", "StyleBackbone", "backbones_for"]

"""The networks. A new one is a file here and a row in this table."""

from .base import Backbone
from .lite import Lite

BACKBONES: dict[str, type[Backbone]] = {"lite": Lite}

__all__ = ["BACKBONES", "Backbone"]

"""The networks. A new one is a file here and a row in one of these tables."""

from collections.abc import Mapping

from .base import Backbone, StyleBackbone
from .lite import Lite
from .lite_style.network import LiteStyle
from .paper.adain import AdaIN
from .paper.base import PaperBackbone
from .paper.cyclegan import CycleGAN
from .paper.dpe import DPE
from .paper.dped import DPED
from .paper.gcanet import GCANet
from .paper.msbdn import MSBDN
from .paper.unit import UNIT
from .paper.wct2 import WCT2

BACKBONES: dict[str, type[Backbone]] = {
    "lite": Lite,
    "cyclegan": CycleGAN,
    "unit": UNIT,
    "gcanet": GCANet,
    "msbdn": MSBDN,
    "dped": DPED,
    "dpe": DPE,
}
STYLE_BACKBONES: dict[str, type[StyleBackbone]] = {"lite": LiteStyle, "adain": AdaIN, "wct2": WCT2}


def backbones_for(task: object) -> Mapping[str, type[Backbone]]:
    return STYLE_BACKBONES if task == "style" else BACKBONES


__all__ = ["BACKBONES", "STYLE_BACKBONES", "Backbone", "PaperBackbone", "StyleBackbone", "backbones_for"]

"""DINOv2-small with registers (Oquab et al. 2023; Darcet et al. 2024), through timm. It is never shipped."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import InputError
from mct_nodes.backbones.paper.vgg import IMAGENET_MEAN, IMAGENET_STD
from mct_nodes.utils.tensors import channels_first

from ..models import pretrained

NAME = "vit_small_patch14_reg4_dinov2.lvd142m"
SIDE, PATCH, FEATURES = 16, 14, 384  # patches along a side, pixels along a patch's side, features of a patch


def load(device: torch.device) -> Any:
    """The frozen network, in float16 on CUDA."""
    try:
        import timm
    except ImportError as error:
        raise InputError(f'DINOv2 needs `pip install ".[train]"`: {error}') from error
    weights = {"state_dict": pretrained.download(f"timm/{NAME}")}
    network = timm.create_model(NAME, pretrained=True, pretrained_cfg_overlay=weights, img_size=SIDE * PATCH)
    return network.requires_grad_(False).eval().to(device, torch.float16 if device.type == "cuda" else torch.float32)


def patch_features(network: Any, photos: Tensor) -> Tensor:
    """float32 [photos, SIDE * SIDE, FEATURES] for RGB [photos, height, width, 3] from 0 to 1."""
    pixels = imagenet_input(photos, SIDE * PATCH).to(network.pos_embed)
    features: Tensor = network.forward_features(pixels)[:, network.num_prefix_tokens :]
    return features.float()


def imagenet_input(photos: Tensor, side: int) -> Tensor:
    """[photos, 3, side, side], with ImageNet's mean and standard deviation taken out."""
    pixels = (photos - photos.new_tensor(IMAGENET_MEAN)) / photos.new_tensor(IMAGENET_STD)
    return F.interpolate(channels_first(pixels), side, mode="bilinear", antialias=True)

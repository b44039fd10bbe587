"""Gives a new network's frozen encoder its ImageNet weights."""

from collections.abc import Iterator

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.backbones import Backbone
from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.backbones.paper.vgg import VGG
from mct_nodes.io.weights import shipped
from mct_nodes.utils.tensors import channels_first

from ..data.dataset import Data

MOBILENET = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_NORM_EPSILON = 1e-5
CALIBRATION_PHOTOS = 16


def download(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import errors, hf_hub_download

    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise InputError(f"{repository} could not be downloaded from Hugging Face: {error}") from error


def start_encoder(network: Backbone, data: Data) -> None:
    encoder = getattr(network, "encoder", None)
    if isinstance(encoder, MobileNet):
        encoder.load_state_dict(mobilenet().state_dict())
    elif isinstance(encoder, VGG):
        photos = data.draw(CALIBRATION_PHOTOS, min(network.size, 128), torch.Generator().manual_seed(0))
        fill_vgg(encoder, download(f"timm/vgg{network.settings['vgg']}.tv_in1k"), photos)


def mobilenet() -> MobileNet:
    """Every shipped lite model carries it unchanged, so it is downloaded only if there is none."""
    encoder = MobileNet().requires_grad_(False)
    if carrier := shipped().get("dehaze-lite.safetensors"):
        tensors = load_file(carrier)
        encoder.load_state_dict({name: tensors[f"encoder.{name}"] for name in encoder.state_dict()})
    else:
        fold_into(encoder, download(MOBILENET))
    return encoder


def fill_vgg(encoder: VGG, published: dict[str, Tensor], photos: Tensor) -> None:
    """Rescales each filter to a mean response of 1 on the photos: AdaIN's and WCT²'s constants assume that."""
    preprocess, *layers = (layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d))
    mean, spread = torch.tensor(MEAN), torch.tensor(SPREAD)
    preprocess.load_state_dict({"weight": torch.diag(1 / spread)[..., None, None], "bias": -mean / spread})
    indices = sorted({int(name.split(".")[1]) for name in published if name.startswith("features.")})
    features, scales = preprocess(channels_first(photos)), torch.ones(3)
    for layer, index in zip(layers, indices, strict=False):
        if layer.out_channels == 2 * layer.in_channels:
            features = torch.max_pool2d(features, 2)
        weight, bias = (
            published[f"features.{index}.weight"] * scales[:, None, None],
            published[f"features.{index}.bias"],
        )
        layer.load_state_dict({"weight": weight, "bias": bias})
        features = layer(features).relu()
        scales = features.mean((0, 2, 3))
        scales = scales.clamp(min=0.2 * scales.mean().item() + 1e-6)  # a few photos leave some filters silent
        layer.load_state_dict({"weight": weight / scales[:, None, None, None], "bias": bias / scales})
        features = features / scales[:, None, None]


def fold_into(encoder: MobileNet, published: dict[str, Tensor]) -> None:
    convolutions = [layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d)]
    for layer, (conv, norm) in zip(convolutions, _layer_names(published), strict=True):
        scale = published[f"{norm}.weight"] / (published[f"{norm}.running_var"] + BATCH_NORM_EPSILON).sqrt()
        weight = published[f"{conv}.weight"] * scale[:, None, None, None]
        bias = published[f"{norm}.bias"] - published[f"{norm}.running_mean"] * scale
        layer.load_state_dict({"weight": weight.half(), "bias": bias.half()})  # as a weights file will hold them


def _layer_names(published: dict[str, Tensor]) -> Iterator[tuple[str, str]]:
    """Each convolution and its batch norm, in the order they run."""
    yield "conv_stem", "bn1"
    for block in ("0.0", "0.1", "1.0", "1.1"):
        yield f"blocks.{block}.conv", f"blocks.{block}.bn1"
    for index in range(6):
        for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):
            if f"blocks.2.{index}.{part}.conv.weight" in published:
                yield f"blocks.2.{index}.{part}.conv", f"blocks.2.{index}.{part}.bn"

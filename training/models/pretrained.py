"""Gives a new network's frozen encoder its ImageNet weights."""

from collections.abc import Iterator

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.backbones import Backbone
from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.io.weights import shipped

from ..data.dataset import Data

BATCH_NORM_EPSILON = 1e-5
CALIBRATION_PHOTOS, CALIBRATION_SIZE = 16, 128


def download(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import errors, hf_hub_download

    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise InputError(f"{repository} could not be downloaded from Hugging Face: {error}") from error


def start_encoder(network: Backbone, data: Data) -> None:
    photos = data.draw(CALIBRATION_PHOTOS, min(network.size, CALIBRATION_SIZE), torch.Generator().manual_seed(0))
    network.load_encoder(_fetch, photos)


def _fetch(repository: str) -> dict[str, Tensor]:
    return mobilenet().state_dict() if repository == MobileNet.REPOSITORY else download(repository)


def mobilenet() -> MobileNet:
    """Every shipped lite model carries it unchanged, so it is downloaded only if there is none."""
    encoder = MobileNet().requires_grad_(False)
    if carrier := shipped().get("dehaze-lite.safetensors"):
        tensors = load_file(carrier)
        encoder.load_state_dict({name: tensors[f"encoder.{name}"] for name in encoder.state_dict()})
    else:
        fold_into(encoder, download(MobileNet.REPOSITORY))
    return encoder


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

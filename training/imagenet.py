"""Gives a new network's frozen encoder its ImageNet weights."""

from collections.abc import Iterator

from safetensors.torch import load_file
from torch import Tensor, nn

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.lite import Lite
from mct_nodes.backbones.lite_style import LiteStyle
from mct_nodes.backbones.mobilenet import MobileNet
from mct_nodes.weights import load_weights, shipped

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
BATCH_NORM_EPSILON = 1e-5


def start_encoder(network: Backbone) -> None:
    """Every shipped lite model carries the encoder unchanged, so it is downloaded only if there is none."""
    if not isinstance(network, Lite | LiteStyle):
        return
    for path in shipped().values():
        if isinstance(trained := load_weights(path)[0], Lite):
            network.encoder.load_state_dict(trained.encoder.state_dict())
            return
    from huggingface_hub import hf_hub_download

    fold_into(network.encoder, load_file(hf_hub_download(REPOSITORY, "model.safetensors")))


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

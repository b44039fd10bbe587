"""DINOv2-small (Oquab et al. 2023), which tells training what each patch of a photo shows. It is never shipped."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import channels_first

from ..models.pretrained import MEAN, SPREAD

REPOSITORY = "facebook/dinov2-small"
PATCH, HEAD_WIDTH = 14, 64


def patch_features(weights: dict[str, Tensor], photos: Tensor, side: int) -> Tensor:
    """[photos, side * side, features] for [photos, height, width, 3]."""

    def of(layer: str) -> tuple[Tensor, Tensor]:
        return weights[f"{layer}.weight"], weights[f"{layer}.bias"]

    def norm(layer: str, tokens: Tensor) -> Tensor:
        return F.layer_norm(tokens, tokens.shape[-1:], *of(layer), eps=1e-6)

    pixels = resize(photos, side * PATCH, side * PATCH)
    pixels = channels_first((pixels - pixels.new_tensor(MEAN)) / pixels.new_tensor(SPREAD))
    patches = F.conv2d(pixels, *of("embeddings.patch_embeddings.projection"), stride=PATCH)
    places = weights["embeddings.position_embeddings"]
    trained_side = round((places.shape[1] - 1) ** 0.5)
    patches = patches + F.interpolate(places[:, 1:].mT.unflatten(2, (trained_side, -1)), side, mode="bicubic")
    summary = (weights["embeddings.cls_token"] + places[:, :1]).expand(len(photos), -1, -1)
    tokens = torch.cat([summary, patches.flatten(2).mT], 1)

    for index in range(sum(name.endswith("norm1.weight") for name in weights)):
        block = f"encoder.layer.{index}"
        normed = norm(f"{block}.norm1", tokens)
        query, key, value = (
            F.linear(normed, *of(f"{block}.attention.attention.{part}")).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        heard = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        heard = F.linear(heard, *of(f"{block}.attention.output.dense"))
        tokens = tokens + heard * weights[f"{block}.layer_scale1.lambda1"]
        hidden = F.gelu(F.linear(norm(f"{block}.norm2", tokens), *of(f"{block}.mlp.fc1")))
        tokens = tokens + F.linear(hidden, *of(f"{block}.mlp.fc2")) * weights[f"{block}.layer_scale2.lambda1"]
    return norm("layernorm", tokens[:, 1:])

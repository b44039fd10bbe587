"""Guides that give a picture the colour statistics of a reference before its colours are looked up."""

import torch
from torch import Tensor

from ...utils.colour import luma
from ...utils.tensors import channels_first
from .vgg import mean_and_std

MAX_GAIN = 2.0  # on contrast and saturation; a larger one brings out grain and JPEG blocks


def grey_guide(image: Tensor, reference: Tensor | None) -> Tensor:
    """[frames, 3, 4]: turns colours into their luma, with the mean and deviation of any reference's."""
    eye = torch.eye(3, 4, device=image.device)
    guide = luma(eye, 0).expand(len(image), 3, 4)
    if reference is None:
        return guide
    ours, theirs = (_moments(luma(each[..., :3]), each) for each in (image, reference))
    return _matched(guide, *ours, *theirs)


def colour_guide(image: Tensor, reference: Tensor) -> Tensor:
    """[frames, 3, 4]: also matches the mean and deviation of chroma. One gain serves all of it, so hues stay apart."""
    eye = torch.eye(3, 4, device=image.device)
    ours, theirs = (_moments(each[..., :3] - luma(each[..., :3]), each) for each in (image, reference))
    return grey_guide(image, reference) + _matched(eye - luma(eye, 0), *ours, *theirs)


def guided(image: Tensor, guide: Tensor) -> Tensor:
    """The colours that the slice looks up. It avoids a matrix product, which autocast would round to 16 bits."""
    guide = guide[:, None, None]
    return ((guide[..., :3] * image[..., None, :3]).sum(4) + guide[..., 3]).clamp(0, 1)


def _moments(values: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean, [frames, channels, 1], and one deviation for all channels, [frames, 1, 1]."""
    mean, std = mean_and_std(channels_first(values), channels_first(image))
    return mean[..., 0], std[..., 0].square().mean(1, keepdim=True).sqrt()


def _matched(guide: Tensor, mean: Tensor, std: Tensor, new_mean: Tensor, new_std: Tensor) -> Tensor:
    gain = (new_std / std).clamp(1 / MAX_GAIN, MAX_GAIN)
    return guide * gain + torch.nn.functional.pad(new_mean - gain * mean, (3, 0))

"""WCT² (Yoo et al. 2019), with Haar pooling and concatenated unpooling."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...curves import Curves
from ...utils.colour import LUMA
from ...utils.tensors import channels_first
from ..base import StyleBackbone
from .base import MCT, Outputs, PaperBackbone
from .layers import conv
from .vgg import VGG, decoder_steps, mean_and_spread, shares

# The low band and the three high ones, over the four pixels of a 2 x 2 block.
HAAR = ((0.5, 0.5, 0.5, 0.5), (-0.5, 0.5, -0.5, 0.5), (-0.5, -0.5, 0.5, 0.5), (0.5, -0.5, -0.5, 0.5))
MAX_GUIDE_GAIN = 2.0


def bands(features: Tensor) -> list[Tensor]:
    kernels = features.new_tensor(HAAR).view(4, 1, 1, 2, 2).expand(-1, features.shape[1], -1, -1, -1)
    return [F.conv2d(features, kernel, stride=2, groups=len(kernel)) for kernel in kernels]


def unpooled(parts: list[Tensor]) -> list[Tensor]:
    """Each band at the size it came from. Their sum is what was pooled."""
    kernels = parts[0].new_tensor(HAAR).view(4, 1, 1, 2, 2).expand(-1, parts[0].shape[1], -1, -1, -1)
    return [
        F.conv_transpose2d(part, kernel, stride=2, groups=len(kernel))
        for part, kernel in zip(parts, kernels, strict=True)
    ]


def statistics(features: Tensor, planes: Tensor, power: float) -> tuple[Tensor, Tensor]:
    """The mean, and a power of the covariance plus the identity."""
    flat, weights = features.flatten(2), shares(planes, features)
    mean = (flat * weights).sum(2, keepdim=True)
    centred = flat - mean
    # In double precision on the CPU: Apple GPUs have no eigh, and float32 fails on the features of flat pictures.
    values, vectors = torch.linalg.eigh(((centred * weights) @ centred.mT).cpu().double())
    return mean, ((vectors * (values[:, None].relu() + 1) ** power) @ vectors.mT).to(flat)


class WCT2(PaperBackbone, StyleBackbone):
    """Without a reference, as in training, it rebuilds the picture. Its curves look colours up by their grey."""

    side_multiple = 8
    values_per_pixel = 1024

    def __init__(self, size: int = 256, form: str = MCT, vgg: int = 19) -> None:
        super().__init__(size, form, vgg=vgg)
        self.encoder, self.decoder = VGG(vgg), decoder_steps(widening=5)
        self.end_with(conv(64, 3, padding="reflect"))

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        if reference is None:
            return self._pass(planes, lambda features: features)
        styles: list[tuple[Tensor, Tensor]] = []

        def note(features: Tensor) -> Tensor:
            styles.append(statistics(features, reference, 0.5))
            return features

        def transfer(features: Tensor) -> Tensor:
            (mean, whiten), (new_mean, colour) = statistics(features, planes, -0.5), styles.pop(0)
            flat = features.flatten(2)
            changed = (colour @ whiten) @ (flat - mean) + new_mean
            return changed.clamp(flat.amin((1, 2), True), flat.amax((1, 2), True)).view(features.shape)

        self._pass(reference, note)
        return self._pass(planes, transfer)

    def _pass(self, planes: Tensor, visit: Callable[[Tensor], Tensor]) -> Tensor:
        """Through encoder and decoder, handing `visit` the features at every site of transfer."""
        features, skips = visit(self.encoder.first(planes[:, :3])), []
        for before, after in (step.children() for step in self.encoder.steps):
            features = before(features)
            low, *high = bands(features)
            skips.append(([visit(band) for band in high], features))
            features = visit(after(low))
        for before, after in (step.children() for step in self.decoder):
            high, unsplit = skips.pop()
            features = visit(after(torch.cat([*unpooled([before(features), *high]), unsplit], 1)))
        return features

    def finish(self, features: Tensor, image: Tensor, reference: Tensor | None = None) -> Outputs:
        guide = F.pad(image.new_tensor(LUMA), (0, 1)).expand(len(image), 3, 4)
        if reference is not None:
            (mean, spread), (new_mean, new_spread) = _brightness(image), _brightness(reference)
            gain = (new_spread / spread).clamp(1 / MAX_GUIDE_GAIN, MAX_GUIDE_GAIN)
            guide = guide * gain + F.pad(new_mean - gain * mean, (3, 0))
        seen = (F.pad(image[..., :3], (0, 1), value=1) @ guide[:, None].mT).float().clamp(0, 1)
        base = self._base(features, image)
        curves: Curves = self.curves(features, seen, base)
        return Outputs(replace(curves, guide=guide), base)


def _brightness(image: Tensor) -> tuple[Tensor, Tensor]:
    grey = (image[..., :3] @ image.new_tensor(LUMA))[:, None]
    mean, spread = mean_and_spread(grey, channels_first(image))
    return mean[:, 0], spread[:, 0]

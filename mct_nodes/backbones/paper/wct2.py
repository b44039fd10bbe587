"""WCT² (Yoo et al. 2019), with Haar pooling and concatenated unpooling."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import MCT, Outputs, paper_spec
from .guides import grey_guide, guided
from .layers import conv
from .vgg import VGG, VGGBackbone, decoder_steps, position_weights

RIDGE = 1.0  # added to every covariance's eigenvalues, so that faint directions are hardly whitened


def bands(features: Tensor) -> list[Tensor]:
    """The orthonormal Haar transform of each 2 x 2 block: LL, LH, HL and HH."""
    top, bottom = features[:, :, ::2] / 2, features[:, :, 1::2] / 2
    low, high = bottom + top, bottom - top
    return [each[..., 1::2].add(each[..., ::2], alpha=sign) for each in (low, high) for sign in (1, -1)]


def unpooled(parts: list[Tensor]) -> list[Tensor]:
    """Each band at the size it came from. Their sum is what was pooled."""
    height, width = (2 * side for side in parts[0].shape[2:])
    down, across = (torch.arange(side, device=parts[0].device).remainder(2) * 2 - 1 for side in (height, width))
    signs: tuple[Tensor | int, ...] = (1, across, down[:, None], down[:, None] * across)
    return [F.interpolate(part / 2, scale_factor=2) * sign for part, sign in zip(parts, signs, strict=True)]


def statistics(features: Tensor, planes: Tensor, power: float) -> tuple[Tensor, Tensor]:
    """The mean, and a power of the covariance plus RIDGE times the identity."""
    flat, weights = features.flatten(2), position_weights(planes, features)
    mean = (flat * weights).sum(2, keepdim=True)
    centred = flat - mean
    # In double precision on the CPU: Apple GPUs have no eigh, and float32 fails on the features of flat pictures.
    values, vectors = torch.linalg.eigh(((centred * weights) @ centred.mT).cpu().double())
    return mean, ((vectors * (values[:, None].relu() + RIDGE) ** power) @ vectors.mT).to(flat)


class WCT2(VGGBackbone):
    """Without a reference, as in training, it rebuilds the picture. Its curves look colours up by their grey."""

    training_spec = paper_spec(scheme="wct2")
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
        guide, base = grey_guide(image, reference), self._base(features, image)
        return Outputs(replace(self.curves(features, guided(image, guide), base), guide=guide), base)

"""AdaIN (Huang and Belongie 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...curves import Curves
from ...utils.tensors import channels_first, channels_last
from ..layers.image_stats import non_flat_gate
from .base import MCT, NO_BIAS, Outputs, paper_spec
from .guides import colour_guide, guided
from .layers import conv
from .vgg import VGG, VGGBackbone, decoder_steps, mean_and_std

HEADROOM = 0.25  # the guided curves reach this far beyond 0 to 1, so that they can bring back what the guide pushed out


class AdaIN(VGGBackbone):
    """AdaIN removes the picture's own statistics, so the decoder cannot tell which colours its curves will be given.

    With `matched`, colours are given the reference's statistics before the look-up, as the features were. The curves
    then also take only the low frequencies of the base output: a decoder without skips cannot redraw fine detail.
    """

    training_spec = paper_spec(scheme="adain", settings={"form": NO_BIAS, "matched": True})

    def __init__(self, size: int = 256, form: str = MCT, vgg: int = 19, matched: bool = False) -> None:
        super().__init__(size, form, vgg=vgg, matched=matched)
        self.matched = matched
        self.encoder, self.decoder = VGG(vgg), decoder_steps()
        output = conv(64, 3, padding="reflect")
        torch.nn.init.normal_(output.weight, 0, 1e-3)  # on VGG's large features, the default starts far outside 0..1
        self.end_with(output)

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        assert reference is not None
        return self.decode(self.transfer(planes, reference, self.encoder(reference)[-1]))

    def transfer(self, planes: Tensor, reference: Tensor, style: Tensor) -> Tensor:
        """The picture's relu4_1, with each channel's mean and deviation taken from the reference's, `style`."""
        content: Tensor = self.encoder(planes)[-1]
        mean, std = mean_and_std(content, planes)
        new_mean, new_std = mean_and_std(style, reference)
        return (content - mean) / std * new_std + new_mean

    def decode(self, features: Tensor) -> Tensor:
        for before, after in (step.children() for step in self.decoder):
            features = after(F.interpolate(before(features), scale_factor=2))
        return features

    def finish(self, features: Tensor, image: Tensor, reference: Tensor | None = None) -> Outputs:
        if not self.matched or self.head is None:
            return super().finish(features, image)
        assert reference is not None
        span = 1 + 2 * HEADROOM
        unchanged = torch.eye(3, 4, device=image.device)
        guide = torch.lerp(unchanged, colour_guide(image, reference), non_flat_gate(image[..., :3])[..., 0])
        guide = (guide + F.pad(guide.new_full((1,), HEADROOM), (3, 0))) / span
        seen, base = guided(image, guide), self._base(features, image)
        bias = None if base is None else seen + self._low_pass((base + HEADROOM) / span - seen)
        return Outputs(Curves(self.curves(features, seen, bias).knots * span - HEADROOM / 3, guide), base)

    def _low_pass(self, pictures: Tensor) -> Tensor:
        """To the resolution of relu4_1 and back."""
        coarse = F.avg_pool2d(channels_first(pictures), self.side_multiple)
        return channels_last(F.interpolate(coarse, pictures.shape[1:3], mode="bilinear"))

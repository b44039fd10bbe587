"""The generator of CycleGAN (Zhu et al. 2017)."""

from torch import Tensor, nn

from ...curves import Curves
from ...utils.tensors import channels_last
from .base import MCT, Outputs, PaperBackbone
from .layers import conv, normed, start_normal, translation_block


class CycleGAN(PaperBackbone):
    """`transposed` upsamples as the original does, where the MCT paper resizes and convolves.

    `logits` is the form of the MCT authors' checkpoints: curves that replace the picture, with tanh after the slice.
    """

    side_multiple = 4

    def __init__(self, size: int = 256, form: str = MCT, transposed: bool = False, logits: bool = False) -> None:
        super().__init__(size, form, transposed=transposed, logits=logits)
        self.logits = logits

        def grow(inputs: int, outputs: int) -> nn.Module:
            if transposed:
                return normed(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1))
            return nn.Sequential(nn.Upsample(scale_factor=2), normed(conv(inputs, outputs)))

        self.body = nn.Sequential(
            normed(conv(3, 64, 7, padding="reflect")),
            normed(conv(64, 128, stride=2)),
            normed(conv(128, 256, stride=2)),
            *(translation_block(256) for _ in range(9)),
            grow(256, 128),
            grow(128, 64),
        )
        output = conv(64, 3, 7, padding="reflect")
        start_normal(nn.ModuleList([self.body, output]))
        self.end_with(output)

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        features: Tensor = self.body(planes * 2 - 1)
        return features

    def as_picture(self, values: Tensor, image: Tensor) -> Tensor:
        return (1 + values.tanh()) / 2

    def finish(self, features: Tensor, image: Tensor, reference: Tensor | None = None) -> Outputs:
        if not self.logits or self.head is None or self.output is None:
            return super().finish(features, image)
        values = channels_last(self.output(features)).float()
        curves = Curves(self.head(features) + values[..., None, None, :] / 3, tanh=True)
        return Outputs(curves, self.as_picture(values, image))

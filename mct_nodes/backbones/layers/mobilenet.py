"""The first stages of MobileNetV4-Conv-Small (Qin et al. 2024), with batch norm folded into the convolutions."""

import torch.nn.functional as F
from torch import Tensor, nn


class Pointwise(nn.Conv2d):
    """A 1 x 1 convolution as a matrix product, which on a small picture takes a fraction of the time to set up."""

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    if kernel == 1:
        return Pointwise(inputs, outputs, 1)
    # Zero padding would give the borders of a flat picture other curves than its middle.
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, padding_mode="replicate")


class Bottleneck(nn.Sequential):
    """A universal inverted bottleneck. `before` and `within` are the sizes of its depthwise kernels, or 0 for none."""

    def __init__(self, inputs: int, wide: int, outputs: int, before: int, within: int, stride: int = 1) -> None:
        layers: list[nn.Module] = [conv(inputs, inputs, before, groups=inputs)] if before else []
        layers += [conv(inputs, wide), nn.ReLU(inplace=True)]
        if within:
            layers += [conv(wide, wide, within, stride, groups=wide), nn.ReLU(inplace=True)]
        super().__init__(*layers, conv(wide, outputs))
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return features + changed if self.residual else changed


class MobileNet(nn.Module):
    FINE, COARSE = 64, 96  # channels
    REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"

    def __init__(self) -> None:
        super().__init__()
        plain = [conv(3, 32, 3, 2), conv(32, 32, 3, 2), conv(32, 32), conv(32, 96, 3, 2), conv(96, self.FINE)]
        self.early = nn.Sequential(*(layer for each in plain for layer in (each, nn.ReLU(inplace=True))))
        self.late = nn.Sequential(
            Bottleneck(self.FINE, 192, self.COARSE, before=5, within=5, stride=2),
            *(Bottleneck(self.COARSE, 192, self.COARSE, before=0, within=3) for _ in range(4)),
            Bottleneck(self.COARSE, 384, self.COARSE, before=3, within=0),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Features at an eighth and a sixteenth of the size of [frames, 3, height, width]."""
        fine = self.early(image)
        return fine, self.late(fine)

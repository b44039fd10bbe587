"""Generators in the layouts of the published checkpoints, written without the converter's lists or our layers.

Each takes and returns planes from 0 to 1.
"""

import torch
import torch.nn.functional as F
from torch import nn


def normed(*layers):
    return [*layers, nn.InstanceNorm2d(layers[-1].out_channels), nn.ReLU()]


class ResnetBlock(nn.Module):
    def __init__(self, name):
        super().__init__()
        first, second = (normed(nn.ReflectionPad2d(1), nn.Conv2d(256, 256, 3)) for _ in range(2))
        self.add_module(name, nn.Sequential(*first, *second[:-1]))

    def forward(self, features):
        return features + next(self.children())(features)


def resnet_body(original):
    layers = normed(nn.ReflectionPad2d(3), nn.Conv2d(3, 64, 7))
    layers += normed(nn.Conv2d(64, 128, 3, 2, 1)) + normed(nn.Conv2d(128, 256, 3, 2, 1))
    layers += [ResnetBlock("conv_block" if original else "block") for _ in range(9)]
    for width in (256, 128):
        if original:
            layers += normed(nn.ConvTranspose2d(width, width // 2, 3, 2, 1, 1))
        else:
            layers += normed(nn.Upsample(scale_factor=2), nn.Conv2d(width, width // 2, 3, 1, 1))
    return layers


class CycleGAN(nn.Module):
    def __init__(self, original=False):
        super().__init__()
        self.model = nn.Sequential(*resnet_body(original), nn.ReflectionPad2d(3), nn.Conv2d(64, 3, 7), nn.Tanh())

    def forward(self, planes):
        return (self.model(planes * 2 - 1) + 1) / 2


class MCTCycleGAN(nn.Module):
    def __init__(self):
        super().__init__()
        first, second, third = (nn.Conv2d(64, width, 3, 1, 1, padding_mode="replicate") for width in (64, 64, 72))
        self.backbone = nn.Sequential(*resnet_body(original=False))
        self.outlayer = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third)
        self.outlayer_base = nn.Sequential(nn.ReflectionPad2d(3), nn.Conv2d(64, 3, 7))

    def forward(self, planes):
        """The base output."""
        return (self.outlayer_base(self.backbone(planes * 2 - 1)).tanh() + 1) / 2


class SmoothedBlock(nn.Module):
    def __init__(self, dilation):
        super().__init__()
        for half in "12":
            self.add_module(f"norm{half}", nn.InstanceNorm2d(64, affine=True))
            self.add_module(f"conv{half}", nn.Conv2d(64, 64, 3, 1, dilation, dilation, bias=False))
            if dilation > 1:
                self.add_module(f"pre_conv{half}", nn.Conv2d(1, 1, 2 * dilation - 1, 1, dilation - 1, bias=False))

    def smoothed(self, features, half):
        kernel = getattr(self, f"pre_conv{half}", nn.Identity())
        return kernel(features.flatten(0, 1)[:, None]).view(features.shape)

    def forward(self, features):
        inner = self.norm1(self.conv1(self.smoothed(features, 1))).relu()
        return (features + self.norm2(self.conv2(self.smoothed(inner, 2)))).relu()


class GCANet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            nn.Conv2d(inputs, 64, 3, stride, 1, bias=False) for inputs, stride in ((4, 1), (64, 1), (64, 2))
        )
        self.norm1, self.norm2, self.norm3, self.norm4, self.norm5 = (
            nn.InstanceNorm2d(64, affine=True) for _ in range(5)
        )
        self.res1, self.res2, self.res3, self.res4, self.res5, self.res6, self.res7 = map(
            SmoothedBlock, (2, 2, 2, 4, 4, 4, 1)
        )
        self.gate, self.deconv3 = nn.Conv2d(192, 3, 3, 1, 1), nn.ConvTranspose2d(64, 64, 4, 2, 1)
        self.deconv2, self.deconv1 = nn.Conv2d(64, 64, 3, 1, 1), nn.Conv2d(64, 3, 1)

    def forward(self, planes):
        levels = planes * 255
        padded = F.pad(levels, (1, 1, 1, 1), "replicate")
        neighbours = (padded.roll(step, axis)[..., 1:-1, 1:-1] for step in (1, -1) for axis in (2, 3))
        edges = sum((levels - each).abs() for each in neighbours).mean(1, keepdim=True) / 4
        first = torch.cat([levels, edges], 1) - 128
        for conv, norm in ((self.conv1, self.norm1), (self.conv2, self.norm2), (self.conv3, self.norm3)):
            first = norm(conv(first)).relu()
        second = self.res4(self.res3(self.res2(self.res1(first))))
        stages = [first, second, self.res7(self.res6(self.res5(second)))]
        gated = (torch.stack(stages, 1) * self.gate(torch.cat(stages, 1))[:, :, None]).sum(1)
        grown = self.norm5(self.deconv2(self.norm4(self.deconv3(gated)).relu())).relu()
        return (levels + self.deconv1(grown)) / 255


GENERATORS = {
    "MCT-CycleGAN": MCTCycleGAN,
    "the MCT authors' base CycleGAN": CycleGAN,
    "the original CycleGAN": lambda: CycleGAN(original=True),
    "GCANet": GCANet,
}

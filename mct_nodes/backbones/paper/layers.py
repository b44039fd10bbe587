"""Layers that several of the base models share."""

from typing import Literal

from torch import Tensor, nn

Padding = Literal["zeros", "reflect", "replicate"]


def conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: Padding = "zeros", bias: bool = True
) -> nn.Conv2d:
    """Padded so that only the stride changes the size."""
    return nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=bias, padding_mode=padding)


def normed(layer: nn.Conv2d | nn.ConvTranspose2d, affine: bool = False, eps: float = 1e-5) -> nn.Sequential:
    """The layer, instance norm and ReLU."""
    return nn.Sequential(layer, nn.InstanceNorm2d(layer.out_channels, eps, affine=affine), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return features + changed


def translation_block(width: int) -> Residual:
    """The residual block of CycleGAN and UNIT."""
    first, second = (conv(width, width, padding="reflect") for _ in range(2))
    return Residual(normed(first), second, nn.InstanceNorm2d(width))


def start_normal(network: nn.Module, std: float = 0.02, bias: float = 0.0) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            nn.init.normal_(layer.weight, 0, std)
            nn.init.constant_(layer.bias, bias)

"""A small random stand-in for DINOv2, so that no test downloads it."""

import torch

from training.teacher import dinov2


class SmallViT(torch.nn.Module):
    """One patch embedding, with the part of timm's interface that training uses."""

    num_prefix_tokens = 1

    def __init__(self):
        super().__init__()
        self.pos_embed = torch.nn.Parameter(torch.randn(1, dinov2.SIDE**2, dinov2.FEATURES))
        self.patch_embed = torch.nn.Conv2d(3, dinov2.FEATURES, 1, dinov2.PATCH)

    def forward_features(self, pixels):
        tokens = 2 * self.patch_embed(pixels).flatten(2).mT + self.pos_embed
        return torch.cat([tokens.mean(1, keepdim=True), tokens], 1)


def small_dinov2(device):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return SmallViT().requires_grad_(False).to(device)

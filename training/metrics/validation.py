"""Scores a network on the held-out pictures, and draws a contact sheet of them."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from mct_nodes.backbones.layers.mobilenet import MobileNet
from mct_nodes.io.images import write_photo
from mct_nodes.utils.tensors import clamp01, from_float

from ..losses.gram import gram_distance, gram_matrices

SHEET_EXAMPLES, SHEET_COLUMNS = 32, 4
MAX_PSNR = 50  # so that one picture that needs nothing cannot carry a mean


def psnr(result: Tensor, target: Tensor) -> Tensor:
    """For each picture."""
    return (-10 * (result - target).square().mean((1, 2, 3)).log10()).clamp(max=MAX_PSNR)


def gap_closed(encoder: MobileNet, source: Tensor, result: Tensor, real: Tensor) -> float:
    """1 minus the results' Gram distance from the real photos, as a fraction of the sources'."""
    before, after, wanted = (
        [gram.mean(0, keepdim=True) for gram in gram_matrices(encoder, side)] for side in (source, result, real)
    )
    return 1 - gram_distance(after, wanted).item() / max(gram_distance(before, wanted).item(), 1e-6)


class Sheet:
    """The first few examples, each as its pictures side by side."""

    def __init__(self) -> None:
        self.strips: list[Tensor] = []

    def add(self, *batches: Tensor) -> None:
        if room := SHEET_EXAMPLES - len(self.strips):
            self.strips += torch.cat([batch[:room] for batch in batches], 2).cpu().unbind()

    def write(self, path: Path, replace: bool = True) -> None:
        columns = min(SHEET_COLUMNS, len(self.strips))
        strips = self.strips + [torch.zeros_like(self.strips[0])] * (-len(self.strips) % columns)
        rows = [torch.cat(strips[first : first + columns], 1) for first in range(0, len(strips), columns)]
        write_photo(path, from_float(clamp01(torch.cat(rows)), torch.uint8)[None], replace=replace)


def review(examples: Iterable[tuple[Tensor, ...]], path: Path) -> dict[str, float]:
    """The mean PSNR of the results and of the untouched inputs."""
    scores, sheet = [], Sheet()
    for source, *shown, result, target in examples:
        scores.append(torch.stack([psnr(result, target), psnr(source, target)]))
        sheet.add(source, *shown, result, target)
    sheet.write(path)
    return dict(zip(("validation_psnr", "untouched_psnr"), torch.cat(scores, 1).mean(1).tolist(), strict=True))

"""Scores a network on the held-out pictures, and draws a contact sheet of them."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from mct_nodes.files import write_photo
from mct_nodes.tensors import from_float, unit

SHEET_EXAMPLES, SHEET_COLUMNS = 32, 4
MAX_PSNR = 50  # so that one picture that needs nothing cannot carry a mean


def psnr(result: Tensor, target: Tensor) -> Tensor:
    """For each picture."""
    return (-10 * (result - target).square().mean((1, 2, 3)).log10()).clamp(max=MAX_PSNR)


@torch.no_grad()
def review(examples: Iterable[tuple[Tensor, ...]], sheet: Path) -> tuple[float, float]:
    """The mean PSNR of the results and of the untouched inputs. The sheet shows each example whole."""
    scores: list[Tensor] = []
    strips: list[Tensor] = []
    for source, *shown, result, target in examples:
        scores.append(torch.stack([psnr(result, target), psnr(source, target)]))
        if len(strips) < SHEET_EXAMPLES:
            strips += torch.cat([source, *shown, result, target], 2).cpu()[: SHEET_EXAMPLES - len(strips)].unbind()
    columns = min(SHEET_COLUMNS, len(strips))
    strips += [torch.zeros_like(strips[0])] * (-len(strips) % columns)
    rows = [torch.cat(strips[first : first + columns], 1) for first in range(0, len(strips), columns)]
    write_photo(sheet, from_float(unit(torch.cat(rows)), torch.uint8)[None])
    score, untouched = torch.cat(scores, 1).mean(1).tolist()
    return score, untouched

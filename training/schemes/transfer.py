"""The paper's style schemes (section 3.2). Both learn from plain photos."""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones.paper.adain import AdaIN
from mct_nodes.backbones.paper.vgg import mean_and_spread
from mct_nodes.backbones.paper.wct2 import WCT2
from mct_nodes.utils.tensors import channels_first

from ..metrics.validation import SHEET_EXAMPLES, Sheet
from .base import Scheme
from .forward import render

STYLE, GRADIENT = 1.0, 100.0


def _held_out(scheme: Scheme) -> Iterator[tuple[Tensor, Tensor]]:
    """Photos, and a training photo as the reference of each."""
    context, generator = scheme.context, torch.Generator().manual_seed(0)
    for indices in context.data.validation[:SHEET_EXAMPLES].split(context.batch_size):
        references = context.data.draw(len(indices), context.size, generator)
        yield context.data.whole(indices, context.size)[:, 0].to(context.device), references.to(context.device)


class AdaINScheme(Scheme):
    def draw(self, network: AdaIN, generator: torch.Generator) -> Tensor:
        context = self.context
        return context.data.draw(2 * context.batch_size, context.size, generator).to(context.device)

    def loss(self, network: AdaIN, batch: Tensor, generator: torch.Generator) -> Tensor:
        source, reference = batch.chunk(2)
        return self._judged(network, source, reference, generator)[1]

    def scores(self, network: AdaIN, sheet: Path) -> dict[str, float]:
        drawn, found = Sheet(), []
        for source, reference in _held_out(self):
            result, loss = self._judged(network, source, reference, None)
            drawn.add(source, reference, result)
            found.append(loss)
        drawn.write(sheet)
        return {"validation_loss": torch.stack(found).mean().item()}

    def _judged(
        self, network: AdaIN, source: Tensor, reference: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor]:
        planes, reference = channels_first(source), channels_first(reference)
        styles = network.encoder(reference)
        wanted = network.transfer(planes, reference, styles[-1])
        outputs = network.finish(network.decode(wanted), source)
        result = render(network, source, self.context.shift if generator else 0, generator, outputs).main
        found = network.encoder(channels_first(result))
        loss = F.mse_loss(found[-1].float(), wanted)
        for ours, theirs in zip(found, styles, strict=True):
            for own, other in zip(mean_and_spread(ours, planes), mean_and_spread(theirs, reference), strict=True):
                loss = loss + STYLE * F.mse_loss(own, other)
        for axis in (1, 2):  # equation 12
            loss = loss + GRADIENT * (result - source).diff(dim=axis).square().mean()
        return result, loss


class WCT2Scheme(Scheme):
    """It learns only to rebuild a picture. The transfer needs no training."""

    def loss(self, network: WCT2, source: Tensor, generator: torch.Generator) -> Tensor:
        rendering = render(network, source, self.context.shift, generator)
        wanted = network.encoder(channels_first(source))

        def rebuilding_error(result: Tensor) -> Tensor:
            found = network.encoder(channels_first(result))
            errors = [F.mse_loss(ours.float(), theirs.float()) for ours, theirs in zip(found, wanted, strict=True)]
            return F.mse_loss(result, source) + torch.stack(errors).mean()

        # Equation 13.
        return rebuilding_error(rendering.main) + (0 if rendering.base is None else rebuilding_error(rendering.base))

    def examples(self, network: WCT2) -> Iterator[tuple[Tensor, ...]]:
        """The picture, a reference, the restyled picture, the rebuilt one and the picture again."""
        for source, reference in _held_out(self):
            restyled = render(network, source, outputs=network.outputs(source, reference)).main
            yield source, reference, restyled, render(network, source).main.clamp(0, 1), source

    def scores(self, network: WCT2, sheet: Path) -> dict[str, float]:
        return {"validation_psnr": super().scores(network, sheet)["validation_psnr"]}

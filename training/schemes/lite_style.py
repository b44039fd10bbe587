"""lite's style scheme: copy a known grade between parts of one photo, and match regions between two photos."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.backbones import Backbone
from mct_nodes.backbones.lite_style.features import CELL_SIDE, CELLS
from mct_nodes.backbones.lite_style.network import LiteStyle
from mct_nodes.ops.slicing.portable import transform
from mct_nodes.utils.tensors import device_constant

from ..batches.style_pairs import StyleBatch, StylePairSampler, StyleSample, prepare_batch
from ..data.dataset import to_device
from ..losses import pixel, regularizers, style
from ..losses.skin import skin_drift
from ..teacher.labels import load_labels
from ..teacher.style_targets import PseudoTargets, pseudo_targets
from .base import Scheme, SchemeContext
from .forward import softly_clamped

RELATED_SHARE = 0.375
LOSS_SIDE = CELLS * CELL_SIDE
CHUNK, VALIDATION_DRAWS = 64, 512
SKIN_EMPHASIS = 3  # the extra weight of skin in what is distilled from the teacher
MAX_HEADROOM = 2.5
WEIGHTS = {
    "grade": 7.0,
    "embeddings": 0.7,
    "confidence": 0.15,
    "region luma": 0.4,
    "region chroma": 4.0,
    "levels": 1.4,
    "palette": 2.0,
    "gram": 4.0,
    "wash-out": 1.2,
    "skin": 0.45,
    "structure": 1.3,
    "blotches": 2.5,
    "noise": 0.01,
}


class Step(NamedTuple):
    source: Tensor
    extracted: tuple[Tensor, ...]
    sampled: StyleBatch  # the pixels that the losses see, of the related examples and then of the unrelated
    unrelated: StyleBatch
    targets: PseudoTargets  # for the unrelated


class StyleScheme(Scheme):
    def __init__(self, context: SchemeContext) -> None:
        super().__init__(context)
        self.known = max(1, round(context.batch_size * RELATED_SHARE))
        labels = load_labels(context.data, context.folder, context.device)
        self.pairs = StylePairSampler(context.data, labels, context.device)
        self.priors = self.pairs.priors.to(context.device)
        self.sampler = partial(self.pairs.sample, self.known, max(1, context.batch_size - self.known))

    def prepare(self, network: LiteStyle, sample: StyleSample, generator: torch.Generator) -> Step:
        batch = prepare_batch(sample, self.context.size, generator)
        sampled = StyleBatch._make([*map(_pixel_blocks, batch[:5]), *batch[5:]])
        rest = StyleBatch._make(part[self.known :] for part in sampled)
        pictures = rest.source, rest.reference, rest.target
        targets = pseudo_targets(self.priors, pictures, rest.weights, rest.embeddings, rest.patch_skin[:, 0])
        return Step(batch.source, network.extract_features(torch.cat(batch.inputs())), sampled, rest, targets)

    def loss(self, network: LiteStyle, batch: Step, generator: torch.Generator) -> Tensor:
        terms = self.terms(network, batch)
        return torch.stack([terms[name] for name in WEIGHTS]) @ device_constant(tuple(WEIGHTS.values()), batch.source)

    def terms(self, network: LiteStyle, batch: Step) -> dict[str, Tensor]:
        known, sampled, rest, targets = self.known, batch.sampled, batch.unrelated, batch.targets
        given, wanted = network.encode(batch.extracted, len(batch.source))
        curves, confidence = network.compare(batch.source, given, wanted)
        result = transform(sampled.source, curves)
        shown = softly_clamped(result)
        embeddings = torch.stack([given.embeddings, wanted.embeddings], 1)
        emphasis = torch.stack([given.cell_weights, wanted.cell_weights], 1) * (1 + SKIN_EMPHASIS * sampled.patch_skin)
        # Skin may brighten as far as the whole source is underexposed.
        headroom = (0.75 / rest.source.amax((1, 2, 3))).clamp(1, MAX_HEADROOM)
        return {
            "grade": pixel.charbonnier(pixel.clipped_residual(result[:known], sampled.target[:known]), 0.01),
            "embeddings": style.embedding_distance(embeddings, sampled.embeddings, emphasis).sum(2).mean(),
            "confidence": F.binary_cross_entropy_with_logits(
                confidence[known:], targets.confidence, 1 + SKIN_EMPHASIS * targets.skin
            ),
            **style.region_losses(shown[known:], targets),
            **style.global_losses(shown[known:], rest.reference, rest.weights, targets, network.encoder),
            "wash-out": style.wash_out(rest.source, shown[known:], rest.reference, targets.washing),
            "skin": skin_drift(rest.source, shown[known:], rest.skin, headroom, targets.in_colour),
            "structure": regularizers.lost_structure(sampled.source, shown),
            "blotches": regularizers.blotches(sampled.source, curves),
            "noise": regularizers.amplified_noise(given.colours, curves),
        }

    def scores(self, network: Backbone, sheet: Path) -> dict[str, float]:
        """Only related examples have a right result. They are too small a part to choose the weights by."""
        found = super().scores(network, sheet)
        return {"related_psnr": found["validation_psnr"], "untouched_psnr": found["untouched_psnr"]}

    def examples(self, network: Backbone) -> Iterator[tuple[Tensor, ...]]:
        context, generator = self.context, torch.Generator().manual_seed(0)
        draws = min(VALIDATION_DRAWS, 4 * len(context.data.validation))
        for _ in range(0, draws, CHUNK):
            sample = self.pairs.sample(min(CHUNK, draws), 0, generator, context.data.validation)
            batch = prepare_batch(to_device(sample, context.device), context.size, generator)
            result = transform(batch.source, network(*batch.inputs())).clamp(0, 1)
            yield batch.source, batch.reference, result, batch.target


def _pixel_blocks(pictures: Tensor) -> Tensor:
    """Evenly spread blocks of 2 x 2 pixels, which keep the finest detail at a fraction of the cost."""
    size, blocks = pictures.shape[1], LOSS_SIDE // 2
    starts = (min(int((block + 0.25) * size / blocks), size - 2) for block in range(blocks))
    chosen = device_constant(tuple(start + step for start in starts for step in (0, 1)), pictures, torch.long)
    return pictures.index_select(1, chosen).index_select(2, chosen)

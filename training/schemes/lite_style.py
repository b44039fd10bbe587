"""The style scheme: copy a known grade between parts of one photo, and match like with like between two."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import slice_curves
from mct_nodes.backbones import Backbone
from mct_nodes.backbones.lite_style.network import LiteStyle
from mct_nodes.ops.slicing.portable import transform

from ..data.style_pairs import Examples, StylePairSampler
from ..losses import pixel as losses
from ..losses import regularizers
from ..losses import style as resemblance
from ..teacher.colour_priors import Palettes
from ..teacher.embeddings import SIDE, load_subjects
from ..teacher.style_targets import Advice, advise
from .base import Scheme, SchemeContext
from .forward import softly_clamped

RELATED_SHARE = 0.375
LOSS_SIDE = 4 * SIDE
CHUNK, VALIDATION_DRAWS = 32, 512
WEIGHTS = {
    "grade": 5.0,
    "subjects": 0.7,
    "trust": 0.15,
    "region brightness": 0.4,
    "region colour": 4.0,
    "levels": 1.4,
    "palette": 2.0,
    "texture": 1.7,
    "veil": 1.0,
    "structure": 1.8,
    "blotches": 2.5,
    "noise": 0.01,
}


class Batch(NamedTuple):
    source: Tensor
    extracted: tuple[Tensor, ...]
    sampled: Examples  # the pixels that the losses see, of the related examples and then of the unrelated
    unrelated: Examples
    advice: Advice  # for those


class StyleScheme(Scheme):
    def __init__(self, context: SchemeContext) -> None:
        super().__init__(context)
        self.data, self.size, self.batch_size = context.data, context.size, context.batch_size
        self.device, self.known = context.device, max(1, round(context.batch_size * RELATED_SHARE))
        subjects = load_subjects(self.data, context.folder, self.device)
        self.palettes = Palettes(self.data, subjects)
        self.drawer = StylePairSampler(self.data, subjects, self.palettes, self.size)

    def draw(self, network: LiteStyle, generator: torch.Generator) -> Batch:
        related = self.drawer.related(self.data.training, self.known, generator)
        unrelated = self.drawer.unrelated(self.data.training, max(1, self.batch_size - self.known), generator)
        drawn = Examples(*(torch.cat(parts).to(self.device) for parts in zip(related, unrelated, strict=True)))
        source, reference, weights, target = (self._sampled(pictures) for pictures in drawn[:4])
        sampled = Examples(source, reference, weights, target, drawn.subjects)
        rest = Examples(*(part[self.known :] for part in sampled))
        extracted = network.extract_features(torch.cat(drawn.inputs()))
        return Batch(drawn.source, extracted, sampled, rest, advise(self.palettes, rest))

    def loss(self, network: LiteStyle, batch: Batch, generator: torch.Generator) -> Tensor:
        return torch.stack([WEIGHTS[name] * term for name, term in self._terms(network, batch).items()]).sum()

    def _terms(self, network: LiteStyle, batch: Batch) -> dict[str, Tensor]:
        whole_source, extracted, (source, _, _, target, subjects), rest, advice = batch
        known = self.known
        given, wanted = network.read(extracted, len(source))
        curves, trust = network.compare(whole_source, given, wanted)
        result = transform(source, curves)
        shown = softly_clamped(result)
        disagreement = 1 - (torch.stack([given.subjects, wanted.subjects], 1) * subjects).sum(3)
        attention = torch.stack([given.shares, wanted.shares], 1) * (1 + 3 * self.palettes.skin(subjects)[..., 0])
        return {
            "grade": losses.distance(losses.error(result[:known], target[:known]), softness=0.01),
            "subjects": (disagreement * attention).sum(2).mean(),
            "trust": F.binary_cross_entropy_with_logits(trust[known:], advice.trust.clamp(0, 1), 1 + 3 * advice.skin),
            **resemblance.of_regions(shown[known:], advice),
            **resemblance.of_wholes(shown[known:], rest, advice, network.encoder),
            "structure": regularizers.lost_structure(source, shown),
            "blotches": regularizers.blotches(source, curves),
            "noise": regularizers.amplified_noise(given.colours, curves),
        }

    def examples(self, network: Backbone) -> Iterator[tuple[Tensor, ...]]:
        generator = torch.Generator().manual_seed(0)
        for _ in range(0, min(VALIDATION_DRAWS, 4 * len(self.data.validation)), CHUNK):
            drawn = self.drawer.related(self.data.validation, CHUNK, generator)
            batch = Examples(*(part.to(self.device) for part in drawn))
            yield batch.source, batch.reference, slice_curves(batch.source, network(*batch.inputs())), batch.target

    def _sampled(self, pictures: Tensor) -> Tensor:
        """Evenly spread blocks of 2 x 2 pixels, which keep the finest detail at a fraction of the cost."""
        starts = ((torch.arange(LOSS_SIDE // 2) + 0.25) * self.size / (LOSS_SIDE // 2)).long().clamp(max=self.size - 2)
        picked = torch.stack([starts, starts + 1], 1).flatten().to(self.device)
        return pictures[:, picked][:, :, picked]

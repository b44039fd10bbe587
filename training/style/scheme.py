"""The style scheme: copy a known grade between parts of one photo, and match like with like between two."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import slice_curves
from mct_nodes.backbones import Backbone
from mct_nodes.backbones.lite_style import LiteStyle
from mct_nodes.slicing.portable import transform

from .. import losses, realism
from ..rendering import softly_clamped
from ..scheme import Scheme, Setting
from ..teacher.subjects import SIDE, load_subjects
from . import resemblance
from .advice import advise
from .examples import Drawer, Examples
from .palettes import Palettes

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


class StyleScheme(Scheme):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.data, self.size, self.batch_size = setting.data, setting.size, setting.batch_size
        self.device = setting.device
        subjects = load_subjects(self.data, setting.folder, self.device)
        self.palettes = Palettes(self.data, subjects)
        self.drawer = Drawer(self.data, subjects, self.palettes, self.size)

    def loss(self, network: Backbone, generator: torch.Generator) -> Tensor:
        return torch.stack([WEIGHTS[name] * term for name, term in self.terms(network, generator).items()]).sum()

    def terms(self, network: Backbone, generator: torch.Generator) -> dict[str, Tensor]:
        assert isinstance(network, LiteStyle)
        known = max(1, round(self.batch_size * RELATED_SHARE))
        related = self.drawer.related(self.data.training, known, generator)
        unrelated = self.drawer.unrelated(self.data.training, max(1, self.batch_size - known), generator)
        batch = Examples(*(torch.cat(parts).to(self.device) for parts in zip(related, unrelated, strict=True)))
        given, wanted = network.read(*batch.inputs())
        curves, trust = network.compare(batch.source, given, wanted)

        source, reference, weights, target = (self._sampled(pictures) for pictures in batch[:4])
        result = transform(source, curves)
        shown = softly_clamped(result)
        rest = Examples(source[known:], reference[known:], weights[known:], target[known:], batch.subjects[known:])
        advice = advise(self.palettes, rest)
        disagreement = 1 - (torch.stack([given.subjects, wanted.subjects], 1) * batch.subjects).sum(3)
        attention = torch.stack([given.shares, wanted.shares], 1) * (1 + 3 * self.palettes.skin(batch.subjects)[..., 0])
        return {
            "grade": losses.distance(losses.error(result[:known], target[:known]), softness=0.01),
            "subjects": (disagreement * attention).sum(2).mean(),
            "trust": F.binary_cross_entropy_with_logits(trust[known:], advice.trust.clamp(0, 1), 1 + 3 * advice.skin),
            **resemblance.of_regions(shown[known:], advice),
            **resemblance.of_wholes(shown[known:], rest, advice, network.encoder),
            "structure": realism.lost_structure(source, shown),
            "blotches": realism.blotches(source, curves),
            "noise": realism.amplified_noise(given.colours, curves),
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

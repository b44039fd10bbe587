"""The two kinds of example that a style model learns from.

Related: two parts of one photo under different grades, so that the right result is known. Unrelated: two photos.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.ops.transparency import painted_over
from mct_nodes.utils.colour import to_ycc
from mct_nodes.utils.tensors import channels_first, channels_last, linear_step, to_float

from ..data.dataset import Data, Sample, crop
from ..synthesis.colour_jitter import regrade
from ..synthesis.ops import average, brighten
from ..synthesis.retouch import undeveloped
from ..synthesis.sampler import RandomParams, Range
from ..synthesis.skin import darken_skin, random_melanin, skin_mask
from ..teacher import labels as teacher
from ..teacher.colour_priors import ColourPriors
from ..teacher.dinov2 import SIDE
from ..teacher.segmentation import upsample_maps

CANDIDATES, CLASHING_CANDIDATES = 192, 10  # references from which one is chosen
PRIOR_PHOTOS, CHUNK = 4096, 512


@dataclass(frozen=True)
class Ranges:
    # Related examples.
    apart_share: float = 0.65  # the others overlap, as two frames of a pan do
    graded_share: float = 0.45
    grade: Range = (0.3, 1.2)
    raw_share: float = 0.55
    source_grade: Range = (0.05, 0.7)
    drift: Range = (0.05, 0.4)  # half of the overlapping sources differ from the reference by this alone

    # Shares of the unrelated references. The rest are any photo.
    similar_share: float = 0.5
    clashing_share: float = 0.17
    bare_sky_share: float = 0.1
    bare_sky_side: Range = (0.08, 0.4)
    graded_source_share: float = 0.3
    graded_source: Range = (0.3, 1.3)
    graded_reference_share: float = 0.4
    graded_reference: Range = (0.5, 1.6)
    paled_share: float = 0.07
    paling: Range = (0.2, 0.7)  # of the way to white

    masked_share: float = 0.1  # of all references


RANGES = Ranges()


class StyleSample(NamedTuple):
    """The sources of the related and then the unrelated examples, followed by their references in that order."""

    photos: Sample
    labels: Tensor
    apart: Tensor  # [related examples]


class StyleBatch(NamedTuple):
    source: Tensor  # [examples, size, size, 3]
    reference: Tensor
    weights: Tensor  # [examples, size, size], of the reference's pixels
    target: Tensor  # the source under the grade that the reference was given
    skin: Tensor  # [examples, size, size], of the source
    embeddings: Tensor  # [examples, source or reference, patches, features]
    patch_skin: Tensor  # [examples, source or reference, patches]

    def inputs(self) -> tuple[Tensor, Tensor]:
        return F.pad(self.source, (0, 1), value=1), torch.cat([self.reference, self.weights[..., None]], 3)


class StylePairSampler:
    """Chooses photos and windows, on the CPU. `device` only speeds up the statistics that it starts from."""

    def __init__(self, data: Data, labels: Tensor, device: torch.device) -> None:
        self.data, self.labels = data, labels
        colours = torch.cat([_patch_colours(some.to(device)) for some in data.pictures.chunks()])
        some = data.training[:: -(-len(data.training) // PRIOR_PHOTOS)]
        embeddings = teacher.embeddings(labels[some].to(device).float())
        priors = ColourPriors.fit(embeddings.flatten(0, 1), colours[some].flatten(0, 1).float())
        summaries = []
        for chunk in labels.split(CHUNK):
            found = chunk.to(device).float()
            embeddings = teacher.embeddings(found)
            summaries.append(
                (embeddings.mean(1), priors.membership(embeddings).mean(1), teacher.regions(found).mean(3))
            )
        scenes, self.memberships, rows = (torch.cat(parts).cpu() for parts in zip(*summaries, strict=True))
        self.priors, self.scenes = priors.to(torch.device("cpu")), F.normalize(scenes)
        self.colours = to_ycc(colours.mean(1).float()).cpu()

        # People pick striking references: dark, pale, colourful or grey ones.
        looks = torch.stack([self.colours[:, 0], (colours.amax(2) - colours.amin(2)).mean(1).float().cpu()], 1)
        self.reference_odds = 0.5 + ((looks - looks.mean(0)) / (looks.std(0) + 1e-3)).square().sum(1).clamp(max=6) / 2
        self.sky_odds = 0.01 + linear_step(rows[:, teacher.SKY, : SIDE // 4].mean(1), 0.6, 0.9)
        # Scenery is drawn more often, since collections of photos hold many people and things.
        scenery = rows[:, [teacher.SKY, teacher.WATER, teacher.PLANTS]].sum(1).mean(1)
        self.source_odds = 1 + 6 * rows[:, teacher.SKIN].mean(1).clamp(max=0.2) + 2 * scenery.clamp(max=0.4)

    def sample(
        self, related: int, unrelated: int, generator: torch.Generator, among: Tensor | None = None
    ) -> StyleSample:
        """From the training photos, unless others are given."""
        among = self.data.training if among is None else among
        apart = torch.rand(related, generator=generator) < RANGES.apart_share
        windows = torch.where(apart[:, None], _halves(related, generator), _overlaps(related, generator))
        photos = among[torch.randint(len(among), (related,), generator=generator)].expand(2, -1)
        if unrelated:
            more_photos, more_windows = self._unrelated(among, unrelated, generator)
            photos, windows = torch.cat([photos, more_photos], 1), torch.cat([windows, more_windows], 1)
        photos = photos.flatten()
        return StyleSample(Sample(self.data.pictures[photos], windows.flatten(0, 1)), self.labels[photos], apart)

    def _unrelated(self, among: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        def draw(odds: Tensor, draws: int) -> Tensor:
            return among[torch.multinomial(odds[among], draws, True, generator=generator)]

        sources, others = draw(self.source_odds, count), draw(self.reference_odds, count * CANDIDATES).view(count, -1)
        similarity = (self.scenes[others] * self.scenes[sources, None]).sum(2) - 2 * (others == sources[:, None])
        similarity += 0.5 * (self.colours[others] - self.colours[sources, None]).abs().sum(2)  # in another light
        plausible = self.priors.plausibility(
            self.memberships[sources, None], self.colours[others[:, :CLASHING_CANDIDATES]]
        )
        kind = torch.rand(count, generator=generator)
        clashing = plausible[:, 0].argmin(1) * (kind > 1 - RANGES.clashing_share)
        chosen = torch.where(kind < RANGES.similar_share, similarity.argmax(1), clashing)
        references = others[torch.arange(count), chosen]
        windows = torch.rand(2, count, 5, generator=generator)
        windows[..., :2] = 1 - 0.55 * windows[..., :2] ** 2

        bare = (kind >= RANGES.similar_share) & (kind < RANGES.similar_share + RANGES.bare_sky_share)
        windows[1, bare, :2] = torch.empty(count, 2).uniform_(*RANGES.bare_sky_side, generator=generator)[bare]
        windows[1, bare, 2] *= 0.15
        return torch.stack([sources, torch.where(bare, draw(self.sky_odds, count), references)]), windows


def prepare_batch(sample: StyleSample, size: int, generator: torch.Generator) -> StyleBatch:
    """Crops and grades a sample, on its device."""
    photos = channels_first(sample.photos.cropped(size)[:, 0]).contiguous()
    labels = crop(sample.labels.float(), sample.photos.windows)
    patch_skin = teacher.regions(labels)[:, teacher.SKIN, None]
    skin = upsample_maps(photos, patch_skin)
    count, known = len(photos) // 2, len(sample.apart)
    # A source and its reference lie side by side, so that one grade applies to both.
    both, skins = (torch.cat(each.chunk(2), 3) for each in (photos, skin))
    rng = RandomParams(both, generator)
    related = (torch.arange(count, device=both.device) < known).float().view(-1, 1, 1, 1)
    melanin = random_melanin(rng)
    other_melanin = torch.lerp(random_melanin(rng), melanin, related)
    both = darken_skin(both, skin_mask(both, skins), torch.where(rng.x < 0.5, melanin, other_melanin), rng)

    amount = torch.lerp(
        rng.chance(RANGES.graded_reference_share) * rng.uniform(*RANGES.graded_reference),
        rng.chance(RANGES.graded_share) * rng.uniform(*RANGES.grade),
        related,
    )
    target, reference = regrade(both, rng, amount).chunk(2, 3)

    source = both[..., :size]
    rng = RandomParams(source, generator)
    drifting = rng.chance(0.5) * F.pad(~sample.apart, (0, count - known)).view(-1, 1, 1, 1)
    source = rng.for_some(rng.chance(RANGES.raw_share) * related, source, undeveloped)
    amount = torch.lerp(
        rng.chance(RANGES.graded_source_share) * rng.uniform(*RANGES.graded_source),
        torch.lerp(rng.uniform(*RANGES.source_grade), rng.uniform(*RANGES.drift), drifting),
        related,
    )
    source = regrade(torch.lerp(source, target, drifting), rng, amount)
    paling = rng.chance(RANGES.paled_share) * rng.uniform(*RANGES.paling) * (1 - related)
    reference = brighten(reference, 1 + 3 * paling)
    reference = reference + paling * (1 - reference)

    field = rng.noise(2, 2) + 0.3 * rng.noise(6, 6)
    weights = ((field >= average(field)) | (rng.chance(RANGES.masked_share) == 0)).float()
    # As Style Reference does, so that nothing outside a mask counts.
    reference = painted_over(channels_last(reference), channels_last(weights))[..., :3]
    return StyleBatch(
        channels_last(source).contiguous(),
        reference,
        weights[:, 0],
        channels_last(target).contiguous(),
        skin_mask(source, skin[:count])[:, 0],
        *(torch.stack(each.chunk(2), 1) for each in (teacher.embeddings(labels), patch_skin.flatten(1))),
    )


def _patch_colours(pictures: Tensor) -> Tensor:
    """float16 RGB [photos, patches, 3]."""
    return F.adaptive_avg_pool2d(channels_first(to_float(pictures[:, ::2, ::2])), SIDE).flatten(2).mT.half()


def _halves(count: int, generator: torch.Generator) -> Tensor:
    """Windows [source or reference, examples, 5] that lie side by side, or sometimes one above the other."""
    split, length, place, side, mirror, upright = torch.rand(6, count, generator=generator)
    split, length, side = 0.35 + 0.3 * split, 1 - 0.3 * length**2, side.round()
    first = torch.stack([length, split, place, side, mirror], 1)
    second = torch.stack([length, 1 - split, place, 1 - side, mirror], 1)
    windows = torch.stack([first, second])
    return torch.where(upright[:, None] < 0.85, windows, windows[..., [1, 0, 3, 2, 4]])


def _overlaps(count: int, generator: torch.Generator) -> Tensor:
    """Windows of one size that overlap."""
    first, second = torch.rand(2, count, 5, generator=generator)
    first[:, :2] = second[:, :2] = 0.95 - 0.4 * first[:, :2]
    second[:, 2], second[:, 4] = torch.lerp(first[:, 2], second[:, 2], second[:, 4] ** 2), first[:, 4]
    return torch.stack([first, second])

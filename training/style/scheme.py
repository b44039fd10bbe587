"""The style scheme: copy a known grade between parts of one photo, and match like with like between two."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import Curves, InputError, slice_curves
from mct_nodes.backbones import Backbone, matching
from mct_nodes.backbones.lite_style import LiteStyle
from mct_nodes.colour import to_ycc
from mct_nodes.slicing.portable import transform

from .. import losses
from ..loop import Setting
from .advice import advise, pooled
from .examples import Drawer, Examples
from .palettes import Palettes
from .subjects import SIDE, load_subjects

RELATED_SHARE = 0.3
LOSS_SIDE = 4 * SIDE
CHUNK, VALIDATION_DRAWS = 32, 512
WEIGHTS = {
    "grade": 2.0,
    "subjects": 0.5,
    "trust": 0.15,
    "levels": 1.0,
    "region brightness": 0.4,
    "region colour": 2.0,
    "palette": 0.9,
    "crispness": 0.08,
    "structure": 1.1,
    "halos": 1.2,
    "noise": 0.015,
}


class StyleScheme:
    def __init__(self, setting: Setting) -> None:
        self.data, self.size, self.batch_size, self.device, folder = setting
        if self.data.paired:
            raise InputError("A style model learns from plain photos. To learn a look from pairs, use --task retouch.")
        subjects = load_subjects(self.data, folder, self.device)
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

        agreement = (torch.stack([given.subjects, wanted.subjects], 1) * batch.subjects).sum(3)
        shares = torch.stack([given.shares, wanted.shares], 1)
        source, reference, weights, target = (self._sampled(pictures) for pictures in batch[:4])
        result = transform(source, curves)
        # Clamped as the slice clamps, but a pixel that is pushed too far still learns to come back.
        shown = torch.lerp(result.clamp(0, 1), result, 0.1)
        rest = Examples(source[known:], reference[known:], weights[known:], target[known:], batch.subjects[known:])
        return {
            "grade": losses.distance(losses.error(result[:known], target[:known]), softness=0.01),
            "subjects": 1 - (agreement * shares).sum(2).mean(),
            **self._resemblance(shown[known:], trust[known:], rest),
            "structure": _lost_structure(source, shown),
            "halos": _blotches(source, curves),
            "noise": _amplified_noise(given.colours, curves),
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

    def _resemblance(self, result: Tensor, trust: Tensor, batch: Examples) -> dict[str, Tensor]:
        weights = _patches(batch.weights[..., None])[..., 0] + 1e-6
        wanted = matching.moments(_patches(batch.reference), weights)
        given, found, regraded = (matching.moments(_patches(side)) for side in (batch.source, result, batch.target))
        advice = advise(self.palettes, batch.subjects, given, wanted, F.normalize(weights.sum(2), 1), regraded)
        mean, tone, tint, colour = matching.spreads(pooled(advice.regions, found))
        aim, fallback = matching.spreads(advice.moments), matching.spreads(advice.fallback)
        # Where a region keeps its own colour, that is as strong as its new brightness allows.
        dimming = ((mean[..., :1].detach().relu() + 0.02) / (fallback[0][..., :1] + 0.02)).clamp(max=1.2)
        aim_mean, _, aim_tint, aim_colour = (
            torch.lerp(own * dimming, advised, advice.trust) for own, advised in zip(fallback, aim, strict=True)
        )
        colour_error = [(mean - aim_mean)[..., 1:], (tint - aim_tint) * tone.detach(), (colour - aim_colour) * 0.7]
        # And it goes only part of the way to the reference's brightness.
        reach = 0.4 + 0.6 * advice.trust
        tone_error = torch.cat(
            [(mean - torch.lerp(fallback[0], aim[0], reach))[..., :1], tone - torch.lerp(fallback[1], aim[1], reach)], 2
        )
        care = (3 - 2 * advice.trust)[..., 0]
        colour_care = care * (1 + 2 * advice.loyalty[..., 0])

        ours, theirs = to_ycc(result), to_ycc(batch.reference)
        # Regions that keep their own colour are not asked to help make up the reference's palette.
        free = advice.trust.expand(-1, -1, weights.shape[2]).square() + 1e-3
        levels = _level_gap(_patches(ours)[..., 0], free, _patches(theirs)[..., 0], weights)
        directions = result.new_tensor([[0, 0, 0, 0], [1, 0.7, 0, -0.7], [0, 0.7, 1, 0.7]])
        palette = sum(
            _level_gap(
                _patches(ours)[:, :, ::3] @ way, free[..., ::3], _patches(theirs)[:, :, ::3] @ way, weights[..., ::3]
            )
            for way in directions.T
        )
        crispness = _edge_energy(ours, torch.ones_like(batch.weights)) / _edge_energy(theirs, batch.weights)
        return {
            "trust": F.binary_cross_entropy_with_logits(trust, advice.trust.clamp(0, 1), 1 + advice.loyalty),
            "levels": (levels * free.mean((1, 2))).mean(),
            "region brightness": (_length(tone_error) * care).mean(),
            "region colour": (_length(torch.cat(colour_error, 2)) * colour_care).mean(),
            "palette": (palette * free.mean((1, 2))).mean() / 2,
            "crispness": (_length(crispness.log()[..., None] / 2, 0.1) * free.mean((1, 2))).mean(),
        }


def _patches(pictures: Tensor) -> Tensor:
    """[pictures, patches, pixels, channels]."""
    by_patch: Tensor = pictures.unflatten(2, (SIDE, -1)).unflatten(1, (SIDE, -1)).transpose(2, 3)
    return by_patch.flatten(3, 4).flatten(1, 2)


def _length(errors: Tensor, softness: float = 0.005) -> Tensor:
    return (errors.square().sum(-1) + softness**2).sqrt()


def _level_gap(values: Tensor, weights: Tensor, wanted: Tensor, wanted_weights: Tensor) -> Tensor:
    """How far two weighted distributions lie apart."""
    gap = matching.quantiles(values.flatten(1), weights.flatten(1), 16)
    gap = gap - matching.quantiles(wanted.flatten(1), wanted_weights.flatten(1), 16)
    return _length(gap / 4)


def _edge_energy(pictures: Tensor, weights: Tensor) -> Tensor:
    """The mean squared step between neighbouring samples."""
    total = sum(
        (pictures.diff(dim=axis).square().sum(3) * (weights.diff(dim=axis) == 0)).mean((1, 2)) for axis in (1, 2)
    )
    return total / weights.mean((1, 2)).clamp(min=0.05) + 2e-4


def _lost_structure(source: Tensor, result: Tensor) -> Tensor:
    """0 where every edge keeps its direction and its strength among its neighbours."""
    before, after = (
        torch.stack([grey.diff(dim=1)[:, ::2, ::2], grey.diff(dim=2)[:, ::2, ::2]], 1)
        for grey in (source.mean(3), result.mean(3))
    )
    shared, own, other = F.avg_pool2d(torch.stack([before * after, before**2, after**2]).sum(2), 2) + 2e-4
    return torch.mean(1 - shared * (own * other).rsqrt())


def _blotches(source: Tensor, curves: Curves) -> Tensor:
    """How differently neighbouring cells treat one colour, most of all where the picture is flat."""
    rows, columns, _, knots, _ = curves.knots.shape[1:]
    planes = source.movedim(-1, 1)
    colours = F.interpolate(planes, (rows, columns), mode="bilinear", align_corners=True).movedim(1, -1)
    busy = F.adaptive_avg_pool2d(planes.diff(dim=2).abs().mean(1), (rows, columns))
    look_up = matching.hats(colours, knots).flatten(3)[..., None, :]
    table = curves.knots.flatten(3, 4)
    total = source.new_zeros(())
    for axis in (1, 2):
        inner = table.shape[axis] - 2
        steps = table.narrow(axis, 2, inner) - table.narrow(axis, 0, inner)
        change = (look_up.narrow(axis, 1, inner) @ steps)[..., 0, :]
        weight = 0.25 + (-busy.narrow(axis, 1, inner) / 0.02).exp()
        total = total + (change.square().mean(3).add(0.02**2).sqrt().sub(0.02) * weight).mean()
    return total


def _amplified_noise(colours: Tensor, curves: Curves) -> Tensor:
    """Slopes so steep, at each cell's own colour, that they would bring out grain and JPEG blocks."""
    knots = curves.knots.shape[4]
    below = (colours.mean(2).unflatten(1, (SIDE, SIDE)) * (knots - 1)).long().clamp(0, knots - 2)
    table = curves.knots[:, 1:, 1:]
    at = below[..., None, None].expand(-1, -1, -1, -1, 1, 3)
    slopes = (table.gather(4, at + 1) - table.gather(4, at)) * (knots - 1)
    return (slopes.square().sum((3, 4, 5)).div(3).add(1e-6).sqrt() - 1.5).relu().square().mean()

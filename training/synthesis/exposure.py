"""Wrong exposures: a well-exposed photo is taken back to linear light, scaled, and rendered again."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mct_nodes.utils.tensors import linear_step

from . import artwork
from .edge_cases import monochrome
from .ops import apparent_brightness, average, brighten, luma, power, quantile, with_true_black
from .sampler import RandomParams, Range
from .task import TaskConfig, Unchanged


@dataclass(frozen=True)
class Ranges:
    # The error in stops, and the share of the pictures that gets it. The rest are exposed nearly right.
    dark_room: Range = (-7.5, -3.0)
    dark_room_share: float = 0.25
    too_dark: Range = (-3.2, -0.6)
    too_dark_share: float = 0.3
    too_bright: Range = (0.6, 3.4)
    too_bright_share: float = 0.35

    gamma: Range = (1.5, 2.4)
    shoulder: Range = (0.0, 3.0)  # k in x (1 + k) / (1 + k x)
    headroom: Range = (-2.0, 7.0)  # how much brighter than white the scene's highlights were; none below 0
    black_error: float = 0.004  # the deviation of each channel's black level
    shadow_green: Range = (-0.08, 0.2)  # the log gain of green in the darkest pictures
    room_flattening: Range = (0.0, 0.28)  # of the way to the picture's mean
    low_key_share: float = 0.09
    monochrome_share: float = 0.06  # so that grey stays grey
    middle: float = 0.5  # the mean apparent brightness of a well-exposed photo
    lift: float = 0.88  # how far a darker photo is moved towards that
    lowering: float = 0.65  # and a brighter one, which may be high key
    clipped_level: float = 0.92  # the darkest that a burnt-out area may become


RANGES = Ranges()


def sampling_weight(photos: Tensor) -> Tensor:
    """High for photos with a full range of tones."""
    grey = luma(photos)
    median = quantile(grey, 0.5)
    exposed = linear_step(median, 0.1, 0.3) * (0.3 + 0.7 * linear_step(median, 0.85, 0.6))
    return ((0.04 + exposed) * (0.1 + linear_step(quantile(grey, 0.01), 0.2, 0.07))).flatten()


def synthesise(photos: Tensor, rng: RandomParams) -> tuple[Tensor, Tensor]:
    target = rng.for_some(RANGES.low_key_share, _well_exposed(photos), _lit_subject)
    errors = (
        (RANGES.dark_room_share, RANGES.dark_room),
        (RANGES.too_dark_share, RANGES.too_dark),
        (RANGES.too_bright_share, RANGES.too_bright),
    )
    stops = rng.one_of(rng.normal(0.2), *((share, partial(_stops, bounds)) for share, bounds in errors))
    # A dark room has less contrast than an edited photo. Expecting more would stretch its noise.
    flattening = rng.uniform(*RANGES.room_flattening) * linear_step(stops, -2.5, -4)
    target = torch.lerp(target, average(target), flattening)
    pairs = torch.cat([exposed_by(target, stops, rng), target], 1)
    source, target = rng.for_some(RANGES.monochrome_share, pairs, monochrome).split(3, 1)
    return source, _without_lost_colour(source, target)


def exposed_by(photos: Tensor, stops: Tensor, rng: RandomParams) -> Tensor:
    """Through a random camera response."""
    gamma, shoulder = rng.uniform(*RANGES.gamma), 1 + rng.uniform(*RANGES.shoulder)
    light = brighten(power(photos, gamma), 1 / shoulder)
    highlights = linear_step(photos, 0.75, 1).square() * rng.uniform(*RANGES.headroom).relu() * (-stops / 2).clamp(0, 1)
    exposed = power(brighten(((light + highlights) * stops.exp2()).clamp(max=1), shoulder), 1 / gamma)
    # Deep shadows pass through the toe of the response, and through the camera's noise reduction.
    depth = linear_step(stops, -1.5, -5)
    toe = rng.uniform(-0.03, 0.12).relu() * depth
    exposed = exposed * exposed / (exposed + toe + 1e-6) * (1 + toe)
    exposed = torch.lerp(exposed, luma(exposed), rng.uniform(-0.1, 0.25) * depth)
    exposed = (
        exposed * (rng.colour(-0.4, 0.6, -0.6) * rng.uniform(*RANGES.shadow_green) * linear_step(stops, -4, -7)).exp()
    )
    return (exposed + (rng.normal(RANGES.black_error, 3) + rng.uniform(-0.004, 0.012)) * depth).clamp(0, 1)


def _stops(bounds: Range, _: Tensor, rng: RandomParams) -> Tensor:
    return rng.uniform(*bounds)


def _without_lost_colour(source: Tensor, target: Tensor) -> Tensor:
    """The target, but pale and neutral where the source is burnt out. A guess at the colour there would be a tint."""
    burnt = linear_step(source.amin(1, keepdim=True), 0.92, 0.99)
    return torch.lerp(target, luma(target).clamp(min=RANGES.clipped_level), burnt)


def _well_exposed(photos: Tensor) -> Tensor:
    levelled = with_true_black(photos, level=0.005, most=0.12)
    # The median counts too, since a bright sky or window must not hide that the rest is dark.
    grey = apparent_brightness(levelled)
    mean = ((average(grey) + quantile(grey, 0.5)) / 2).clamp(0.22, 0.74)
    gap = torch.full_like(mean, RANGES.middle).logit() - mean.logit()
    return brighten(levelled, (gap * torch.where(gap > 0, RANGES.lift, RANGES.lowering)).exp())


def _lit_subject(photos: Tensor, rng: RandomParams) -> Tensor:
    """Rightly exposed for its subject, however dark it is on average."""
    dark = artwork.low_key(photos, rng)
    return (dark * 0.88 / quantile(dark.amax(1, keepdim=True), 0.995).clamp(0.4, 0.88)).clamp(max=1)


def _designs(photos: Tensor, rng: RandomParams) -> Tensor:
    """Their grounds are dark or pale by design."""
    return rng.one_of(
        rng.for_some(0.35, _well_exposed(photos), artwork.pastel),
        (0.25, artwork.coloured_subject),
        (0.22, artwork.cut_out),
        (0.2, artwork.on_paper),
        (0.15, artwork.graphic),
        (0.06, artwork.collage),
    )


TASK = TaskConfig(
    sampling_weight,
    synthesise,
    bend_penalty=0.02,
    patch_penalty=0.2,
    softness=0.02,
    unchanged=Unchanged(0.16, sampling_weight, _designs),
)

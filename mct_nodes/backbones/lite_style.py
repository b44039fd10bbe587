"""The lite backbone for style. The network decides what is alike and how far to go; `matching` moves the colours."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..colour import to_ycc
from ..curves import Curves
from . import matching, statistics
from .base import StyleBackbone
from .exchange import SCENE, Exchange, normalised, perceptron
from .mobilenet import MobileNet

CELLS, CELL_SIDE = 16, 4  # cells along a side, and colour samples along a cell's side
WIDTH, SUBJECT, KEY = 64, 32, 12
SUBJECT_SCALES = (2.0, 3.0, 4.0)  # each way of matching starts out as strict about subjects as this
MATCHES = len(SUBJECT_SCALES)
LIGHT, LEVELS = 10, 16
KNOTS, TONE_WAVES = 17, 6
MIN_SLOPE, MAX_SLOPE = 0.08, 4.0
OPTIONS = MATCHES + 2  # for a cell: to go as its like do, to go as the whole picture does, or to undo the tone curve
WINDOWS, WINDOW_RADIUS, GRID = 11, 0.085, 17
GATE_OF_TERM = [0, 1, 1, 2, 3, 4, 4]
GATES = max(GATE_OF_TERM) + 1
SAID = (GATES * (OPTIONS + 1), matching.CHANGE_TERMS, 1, 1)
TERM_SCALES = (0.1, 0.03, 0.03, 0.3, 0.3, 0.1, 0.1)  # how large each term of a change usually is
ALMOST_GREY = 0.012


class Reading(NamedTuple):
    """What the network makes of some pictures, before it compares any."""

    colours: Tensor  # [pictures, cells, samples, 3]
    weights: Tensor  # [pictures, cells, samples]
    moments: Tensor  # [pictures, cells, 5, 5]
    cells: Tensor  # [pictures, cells, WIDTH]
    scene: Tensor  # [pictures, SCENE]
    subjects: Tensor  # [pictures, cells, SUBJECT], unit vectors
    keys: Tensor  # [pictures, MATCHES, cells, SUBJECT + KEY]

    @property
    def shares(self) -> Tensor:
        """Each cell's share of the picture's weight."""
        return F.normalize(self.weights.sum(2), 1)


class LiteStyle(StyleBackbone):
    side_multiple = 16
    grid_follows_size = False

    def __init__(self, size: int = 128) -> None:
        super().__init__(size)
        self.encoder = MobileNet().requires_grad_(False)
        self.read_cell = perceptron(MobileNet.FINE + MobileNet.COARSE + LIGHT, 2 * WIDTH, WIDTH)
        self.read_scene = nn.Linear(2 * LIGHT, SCENE)
        self.reading_exchange = Exchange(WIDTH)
        self.subject = nn.Linear(WIDTH, SUBJECT)
        self.subject_scales = nn.Parameter(torch.tensor(SUBJECT_SCALES).log())
        self.key = nn.Linear(WIDTH + LIGHT, MATCHES * KEY)

        self.meet_cell = perceptron(WIDTH + 4 * MATCHES, WIDTH, WIDTH)
        self.meet_scene = perceptron(2 * SCENE + WIDTH + 2 * LEVELS, SCENE, SCENE)
        self.read_changes = nn.Linear(OPTIONS * matching.CHANGE_TERMS, WIDTH)
        self.exchanges = nn.ModuleList(Exchange(WIDTH) for _ in range(2))
        self.head = nn.ModuleDict(
            {
                "importance": nn.Linear(WIDTH, MATCHES),
                "tone": nn.Linear(SCENE, 4 + TONE_WAVES),
                "change": nn.Linear(WIDTH, sum(SAID)),
            }
        )
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.windows: Tensor
        self.register_buffer("windows", _windows(), persistent=False)

    def forward(self, image: Tensor, reference: Tensor) -> Curves:
        return self.compare(image, *self.read(image, reference))[0]

    def read(self, image: Tensor, reference: Tensor) -> tuple[Reading, Reading]:
        """Of both at once, which halves the number of operations."""
        pictures = torch.cat([image, reference])
        samples = _samples(pictures)
        colours, weights = samples[..., :3], samples[..., 3] + 1e-9
        moments = matching.moments(colours, weights)
        light = _light(moments)
        cells = self.read_cell(torch.cat([self._objects(pictures[..., :3]), light], -1))
        scene = self.read_scene(torch.cat(torch.std_mean(light, 1), 1))
        cells, scene = self.reading_exchange(cells.unflatten(1, (CELLS, CELLS)), scene)
        cells = normalised(cells.flatten(1, 2))
        subjects = F.normalize(self.subject(cells), dim=2)
        keys = self.key(torch.cat([cells, light], -1)).unflatten(2, (MATCHES, KEY)).transpose(1, 2)
        keys = torch.cat([subjects[:, None] * self.subject_scales.exp()[:, None, None], keys / 2], -1)
        both = colours, weights, moments, cells, normalised(scene), subjects, keys
        count = len(image)
        wanted = (part[count:].expand(count, *part.shape[1:]) for part in both)
        return Reading(*(part[:count] for part in both)), Reading(*wanted)

    def compare(self, image: Tensor, given: Reading, wanted: Reading) -> tuple[Curves, Tensor]:
        """The curves, and for each cell the log odds that the reference has a believable colour for it."""
        # Each cell finds its like in both pictures. If they are one picture, it finds no difference to make up.
        (own, own_match), (other, other_match) = _attend(given.keys, given), _attend(given.keys, wanted)
        own_fixed, other_fixed = own.detach().flatten(1, 2), other.detach().flatten(1, 2)  # halves the cost of training
        first_shift = other_fixed @ wanted.moments[..., 0, 1:4] - own_fixed @ given.moments[..., 0, 1:4]
        first_shift = first_shift.unflatten(1, (MATCHES, -1))
        hints = torch.cat([((other_match - own_match) / 4).tanh() * 3, first_shift * 8], -1)
        cells = given.cells + self.meet_cell(torch.cat([given.cells, hints.transpose(1, 2).flatten(2)], -1))
        levels = _levels(given, wanted, given.shares, wanted.shares)
        scene = self.meet_scene(torch.cat([given.scene, wanted.scene, cells.mean(1), levels.flatten(1) * 4 - 2], 1))
        # The network's own additions fade out as the two pictures' colours come to agree.
        difference = first_shift.abs().mean((1, 2, 3))[:, None]
        licence = difference / (difference + 0.015)

        tone_terms = self.head["tone"](normalised(scene)) / 4
        importance = self.head["importance"](normalised(cells)).mT.flatten(1).softmax(1)[:, None]
        common = (2 * tone_terms[:, :1]).sigmoid()
        own_shares = torch.lerp(given.shares, (importance @ own_fixed)[:, 0], common)
        other_shares = torch.lerp(wanted.shares, (importance @ other_fixed)[:, 0], common)
        tones = _tones(_levels(given, wanted, own_shares, other_shares), tone_terms[:, 1:], licence)

        toned = matching.moments(matching.through(tones, given.colours), given.weights)
        near_given, near_wanted = _gather(own, own_shares, toned), _gather(other, other_shares, wanted.moments)
        near_given = torch.cat([near_given, toned[:, None, :, :4, :4]], 1)
        near_wanted = torch.cat([near_wanted, given.moments[:, None, :, :4, :4]], 1)
        options = matching.change_between(near_given, near_wanted, toned[:, None, :, 0, 1:4]).permute(0, 2, 3, 1)
        scales = options.new_tensor(TERM_SCALES)
        cells = (cells + self.read_changes((options / scales[:, None]).flatten(2))).unflatten(1, (CELLS, CELLS))
        for exchange in self.exchanges:
            cells, scene = exchange(cells, scene)

        said = self.head["change"](normalised(cells.flatten(1, 2)))
        gates, addition, say, trust = said.split(SAID, -1)
        # A gate's last share goes to changing nothing. Trust favours the options that follow the reference.
        gates = gates.unflatten(2, (GATES, -1)) + F.pad(trust.expand(-1, -1, MATCHES + 1), (0, 2))[:, :, None] / 2
        changes = 1.2 * (gates.softmax(3)[:, :, GATE_OF_TERM, :-1] * options).sum(3)
        changes = changes + (addition / 2).tanh() * 2 * scales * licence[..., None]
        windows = self.windows * (say.mT.sigmoid() + 0.02)
        maps = matching.blend(toned, changes, windows).flatten(2).mT.unflatten(2, (WINDOWS, -1))
        maps = F.interpolate(maps, GRID, mode="bicubic", align_corners=True).movedim(1, -1).unflatten(3, (5, 3))

        knots = matching.as_knots(tones, maps, _colourfulness(given, wanted))
        unchanged = Curves.identity(KNOTS).knots.to(knots)
        return Curves(torch.lerp(unchanged, knots, statistics.variety(image[..., :3])[..., None, None])), trust

    def _objects(self, pictures: Tensor) -> Tensor:
        # The encoder's features lie on every eighth pixel from the first. The shift centres them on the cells.
        fine, coarse = self.encoder(F.pad(statistics.at_one_contrast(pictures)[..., 4:, 4:], (0, 4, 0, 4), "replicate"))
        coarse = F.interpolate(F.pad(coarse, (0, 1, 0, 1), "replicate"), CELLS + 1, mode="bilinear", align_corners=True)
        fine = F.interpolate(fine, CELLS, mode="bilinear")
        both = (normalised(part.movedim(1, -1)) for part in (fine, coarse[..., :-1, :-1]))
        return torch.cat(list(both), -1).flatten(1, 2) / 2


def _samples(pictures: Tensor) -> Tensor:
    """[pictures, cells, samples, channels]."""
    small = F.interpolate(pictures.movedim(-1, 1), CELLS * CELL_SIDE, mode="bilinear").movedim(1, -1)
    by_cell = small.reshape(len(small), CELLS, CELL_SIDE, CELLS, CELL_SIDE, -1).transpose(2, 3)
    return by_cell.reshape(len(small), CELLS**2, CELL_SIDE**2, -1)


def _light(moments: Tensor) -> Tensor:
    """What the encoder ignores: each cell's colour, plain and against the picture's, its contrast and its height."""
    colour = moments[..., 0, 1:4]
    spread, mean = torch.std_mean(colour, 1, keepdim=True)
    contrast = (moments[..., 1, 1:2] - colour[..., :1].square()).relu().sqrt() / (spread[..., :1] + 0.03)
    height = torch.linspace(-1.5, 1.5, CELLS, device=colour.device).repeat_interleave(CELLS)[:, None]
    return torch.cat(
        [
            colour[..., :1] * 4 - 2,
            colour[..., 1:] * 6 / (colour[..., :1] + 0.15),
            (colour[..., :1] + 0.03).log() + 1,
            (colour - mean) / (spread + 0.01),
            (contrast + 0.02).log() + 1.5,
            contrast * 2 - 1,
            height.expand_as(contrast),
        ],
        -1,
    )


def _attend(keys: Tensor, among: Reading) -> tuple[Tensor, Tensor]:
    """Weights over the cells of `among` for each key, and how well its best cell matches."""
    bias = among.shares.log()[:, None] - among.keys.square().sum(3) / 2
    likeness = torch.baddbmm(bias.flatten(0, 1)[:, None], keys.flatten(0, 1), among.keys.flatten(0, 1).mT)
    likeness = likeness.unflatten(0, (-1, MATCHES))
    return likeness.softmax(3), likeness.detach().amax(3, keepdim=True)


def _gather(attention: Tensor, shares: Tensor, moments: Tensor) -> Tensor:
    """The moments of each cell's like in each way of matching, and last those of the whole picture."""
    flat = moments[..., :4, :4].flatten(2)
    whole = (shares[:, None] @ flat).expand(-1, CELLS**2, -1)
    return torch.cat([attention.flatten(1, 2) @ flat, whole], 1).view(len(flat), MATCHES + 1, -1, 4, 4)


def _levels(given: Reading, wanted: Reading, given_shares: Tensor, wanted_shares: Tensor) -> Tensor:
    """Quantiles of brightness in both pictures, with their cells weighted by the shares: [frames, 2, LEVELS]."""
    some = [1, 7, 8, 14]  # one sample from each row and column of a cell
    colours = torch.cat([given.colours, wanted.colours])[:, :, some]
    weights = F.normalize(torch.cat([given.weights, wanted.weights])[:, :, some], 1, 2)
    weights = weights * torch.cat([given_shares, wanted_shares])[..., None]
    found = matching.quantiles(to_ycc(colours)[..., 0].flatten(1), weights.flatten(1), LEVELS)
    return found.view(2, -1, LEVELS).transpose(0, 1)


def _tones(levels: Tensor, terms: Tensor, licence: Tensor) -> Tensor:
    """One rising curve for all channels and cells, [frames, KNOTS]."""
    given, wanted = levels.unbind(1)
    stiffness, amount, lift, shape = terms.split([1, 1, 1, TONE_WAVES], 1)
    matched = matching.tone_curve(given, wanted, KNOTS, 3 * (4 * stiffness.tanh()).exp())
    steps = (torch.arange(KNOTS - 1, device=levels.device) + 0.5) / (KNOTS - 1)
    waves = torch.cos(math.pi * torch.arange(TONE_WAVES, device=levels.device)[:, None] * steps**0.7)
    log_slopes = (matched.diff() * (KNOTS - 1)).clamp(min=MIN_SLOPE).log() * (1 + amount.tanh())
    slopes = (log_slopes + licence * shape @ waves).clamp(math.log(MIN_SLOPE), math.log(MAX_SLOPE)).exp()
    tones = F.pad(slopes.cumsum(1) / (KNOTS - 1), (1, 0))
    shortfall = (wanted - matching.through(tones, given)).mean(1, keepdim=True)
    return torch.clamp(tones + shortfall + licence * lift / 4, 0, 1)


def _colourfulness(given: Reading, wanted: Reading) -> Tensor:
    """A gain on colour: 1, falling to 0 for a black-and-white reference."""
    own, other = (
        (side.shares * (side.moments[..., 2, 2] + side.moments[..., 3, 3])).sum(1, keepdim=True)
        for side in (given, wanted)
    )
    return ((other + 1e-12) / (own.clamp(max=ALMOST_GREY**2) + 1e-12)).clamp(max=1).sqrt()


def _windows() -> Tensor:
    """Gaussian weights [window, cell], with a little for every cell, so that no window is ever empty."""
    away = torch.linspace(0, 1, WINDOWS)[:, None] - (torch.arange(CELLS) + 0.5) / CELLS
    along = (-((away / WINDOW_RADIUS) ** 2) / 2).clamp(min=-20).softmax(1)
    return torch.kron(along, along) + 0.02 / CELLS**2

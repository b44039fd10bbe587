"""The lite backbone for style. The network decides what is alike and how far to go; `matching` moves the colours."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...curves import Curves
from ...ops import colour_stats
from ...utils.tensors import channels_last
from ..base import StyleBackbone, constant
from ..layers import image_stats
from ..layers.global_context import SCENE, GlobalContextBlock, mlp, normalised
from ..layers.mobilenet import MobileNet
from . import colour_transfer
from . import features as reading
from .features import CELLS, LEVELS, LIGHT, Reading

WIDTH, SUBJECT, KEY = 64, 32, 12
SUBJECT_SCALES = (2.0, 3.0, 4.0)  # each way of matching starts out as strict about subjects as this
MATCHES = len(SUBJECT_SCALES)
KNOTS, TONE_WAVES = 17, 6
MIN_SLOPE, MAX_SLOPE = 0.08, 4.0
OPTIONS = MATCHES + 2  # for a cell: to go as its like do, to go as the whole picture does, or to undo the tone curve
WINDOWS, WINDOW_RADIUS, GRID = 11, 0.085, 17
GATE_OF_TERM = [0, 1, 1, 2, 3, 4, 4]
GATES = max(GATE_OF_TERM) + 1
SAID = (GATES * (OPTIONS + 1), colour_transfer.CHANGE_TERMS, 1, 1)
TERM_SCALES = (0.1, 0.03, 0.03, 0.3, 0.3, 0.1, 0.1)  # how large each term of a change usually is


class LiteStyle(StyleBackbone):
    side_multiple = 16
    grid_follows_size = False

    def __init__(self, size: int = 128) -> None:
        super().__init__(size)
        self.encoder = MobileNet().requires_grad_(False)
        self.read_cell = mlp(MobileNet.FINE + MobileNet.COARSE + LIGHT, 2 * WIDTH, WIDTH)
        self.read_scene = nn.Linear(2 * LIGHT, SCENE)
        self.reading_exchange = GlobalContextBlock(WIDTH)
        self.subject = nn.Linear(WIDTH, SUBJECT)
        self.subject_scales = nn.Parameter(torch.tensor(SUBJECT_SCALES).log())
        self.key = nn.Linear(WIDTH + LIGHT, MATCHES * KEY)

        self.meet_cell = mlp(WIDTH + 4 * MATCHES, WIDTH, WIDTH)
        self.meet_scene = mlp(2 * SCENE + WIDTH + 2 * LEVELS, SCENE, SCENE)
        self.read_changes = nn.Linear(OPTIONS * colour_transfer.CHANGE_TERMS, WIDTH)
        self.exchanges = nn.ModuleList(GlobalContextBlock(WIDTH) for _ in range(2))
        self.head = nn.ModuleDict(
            {
                "importance": nn.Linear(WIDTH, MATCHES),
                "tone": nn.Linear(SCENE, 4 + TONE_WAVES),
                "change": nn.Linear(WIDTH, sum(SAID)),
            }
        )
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.windows = constant(_windows())

    def forward(self, image: Tensor, reference: Tensor) -> Curves:
        return self.compare(image, *self.read(self.extract_features(torch.cat([image, reference])), len(image)))[0]

    def extract_features(self, image: Tensor) -> tuple[Tensor, ...]:
        """Of the pictures followed by their references: both at once halves the number of operations."""
        samples = reading.samples(image)
        colours, weights = samples[..., :3], samples[..., 3] + 1e-9
        moments = colour_stats.moments(colours, weights)
        return colours, weights, moments, reading.light(moments), self._objects(image[..., :3].contiguous())

    def read(self, extracted: tuple[Tensor, ...], count: int) -> tuple[Reading, Reading]:
        """The first `count` are the pictures."""
        colours, weights, moments, light, objects = extracted
        cells = self.read_cell(torch.cat([objects, light], -1))
        scene = self.read_scene(torch.cat(torch.std_mean(light, 1), 1))
        cells, scene = self.reading_exchange(cells.unflatten(1, (CELLS, CELLS)), scene)
        cells = normalised(cells.flatten(1, 2))
        subjects = F.normalize(self.subject(cells), dim=2)
        keys = self.key(torch.cat([cells, light], -1)).unflatten(2, (MATCHES, KEY)).transpose(1, 2)
        keys = torch.cat([subjects[:, None] * self.subject_scales.exp()[:, None, None], keys / 2], -1)
        both = colours, weights, F.normalize(weights.sum(2), 1), moments, cells, normalised(scene), subjects, keys
        wanted = (part[count:].expand(count, *part.shape[1:]) for part in both)
        return Reading(*(part[:count] for part in both)), Reading(*wanted)

    def compare(self, image: Tensor, given: Reading, wanted: Reading) -> tuple[Curves, Tensor]:
        """The curves, and for each cell the log odds that the reference has a believable colour for it."""
        # Each cell finds its like in both pictures. If they are one picture, it finds no difference to make up.
        (own, own_match), (other, other_match) = reading.attend(given.keys, given), reading.attend(given.keys, wanted)
        own_fixed, other_fixed = own.detach().flatten(1, 2), other.detach().flatten(1, 2)  # halves the cost of training
        first_shift = other_fixed @ wanted.moments[..., 0, 1:4] - own_fixed @ given.moments[..., 0, 1:4]
        first_shift = first_shift.unflatten(1, (MATCHES, -1))
        hints = torch.cat([((other_match - own_match) / 4).tanh() * 3, first_shift * 8], -1)
        cells = given.cells + self.meet_cell(torch.cat([given.cells, hints.transpose(1, 2).flatten(2)], -1))
        levels = reading.levels(given, wanted, given.shares, wanted.shares)
        scene = self.meet_scene(torch.cat([given.scene, wanted.scene, cells.mean(1), levels.flatten(1) * 4 - 2], 1))
        # The network's own additions fade out as the two pictures' colours come to agree.
        difference = first_shift.abs().mean((1, 2, 3))[:, None]
        licence = difference / (difference + 0.015)

        tone_terms = self.head["tone"](normalised(scene)) / 4
        importance = self.head["importance"](normalised(cells)).mT.flatten(1).softmax(1)[:, None]
        common = (2 * tone_terms[:, :1]).sigmoid()
        own_shares = torch.lerp(given.shares, (importance @ own_fixed)[:, 0], common)
        other_shares = torch.lerp(wanted.shares, (importance @ other_fixed)[:, 0], common)
        tones = _tones(reading.levels(given, wanted, own_shares, other_shares), tone_terms[:, 1:], licence)

        toned = colour_stats.moments(colour_stats.apply_curve(tones, given.colours), given.weights)
        near_given = torch.cat([reading.gather(own, own_shares, toned), toned[:, None, :, :4, :4]], 1)
        near_wanted = reading.gather(other, other_shares, wanted.moments)
        near_wanted = torch.cat([near_wanted, given.moments[:, None, :, :4, :4]], 1)
        options = colour_transfer.change_between(near_given, near_wanted, toned[:, None, :, 0, 1:4]).permute(0, 2, 3, 1)
        changes, say, trust = self._choose(options, cells, scene, licence)
        windows = self.windows * (say.mT.sigmoid() + 0.02)
        maps = colour_transfer.blend(toned, changes, windows).flatten(2).mT.unflatten(2, (WINDOWS, -1))
        maps = channels_last(F.interpolate(maps, GRID, mode="bicubic", align_corners=True)).unflatten(3, (5, 3))

        knots = colour_transfer.as_knots(tones, maps, reading.colourfulness(given, wanted))
        unchanged = Curves.identity(KNOTS).knots.to(knots)
        return Curves(torch.lerp(unchanged, knots, image_stats.non_flat_gate(image[..., :3])[..., None, None])), trust

    def _choose(self, options: Tensor, cells: Tensor, scene: Tensor, licence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's change, mixed from options [frames, cells, terms, OPTIONS]; its say in the blend; its trust."""
        scales = options.new_tensor(TERM_SCALES)
        cells = (cells + self.read_changes((options / scales[:, None]).flatten(2))).unflatten(1, (CELLS, CELLS))
        for exchange in self.exchanges:
            cells, scene = exchange(cells, scene)

        said = self.head["change"](normalised(cells.flatten(1, 2)))
        gates, addition, say, trust = said.split(SAID, -1)
        # A gate's last share goes to changing nothing. Trust favours the options that follow the reference.
        gates = gates.unflatten(2, (GATES, -1)) + F.pad(trust.expand(-1, -1, MATCHES + 1), (0, 2))[:, :, None] / 2
        changes = 1.2 * (gates.softmax(3)[:, :, GATE_OF_TERM, :-1] * options).sum(3)
        return changes + (addition / 2).tanh() * 2 * scales * licence[..., None], say, trust

    def _objects(self, pictures: Tensor) -> Tensor:
        # The encoder's features lie on every eighth pixel from the first. The shift centres them on the cells.
        shifted = F.pad(image_stats.at_one_contrast(pictures)[..., 4:, 4:], (0, 4, 0, 4), "replicate")
        fine, coarse = self.encoder(shifted.contiguous(memory_format=torch.channels_last))
        coarse = F.interpolate(F.pad(coarse, (0, 1, 0, 1), "replicate"), CELLS + 1, mode="bilinear", align_corners=True)
        fine = F.interpolate(fine, CELLS, mode="bilinear")
        both = (normalised(channels_last(part)) for part in (fine, coarse[..., :-1, :-1]))
        return torch.cat(list(both), -1).flatten(1, 2) / 2


def _tones(levels: Tensor, terms: Tensor, licence: Tensor) -> Tensor:
    """One rising curve for all channels and cells, [frames, KNOTS]."""
    given, wanted = levels.unbind(1)
    stiffness, amount, lift, shape = terms.split([1, 1, 1, TONE_WAVES], 1)
    matched = colour_transfer.tone_curve(given, wanted, KNOTS, 3 * (4 * stiffness.tanh()).exp())
    steps = (torch.arange(KNOTS - 1, device=levels.device) + 0.5) / (KNOTS - 1)
    waves = torch.cos(math.pi * torch.arange(TONE_WAVES, device=levels.device)[:, None] * steps**0.7)
    log_slopes = (matched.diff() * (KNOTS - 1)).clamp(min=MIN_SLOPE).log() * (1 + amount.tanh())
    slopes = (log_slopes + licence * shape @ waves).clamp(math.log(MIN_SLOPE), math.log(MAX_SLOPE)).exp()
    tones = F.pad(slopes.cumsum(1) / (KNOTS - 1), (1, 0))
    shortfall = (wanted - colour_stats.apply_curve(tones, given)).mean(1, keepdim=True)
    return torch.clamp(tones + shortfall + licence * lift / 4, 0, 1)


def _windows() -> Tensor:
    """Gaussian weights [window, cell], with a little for every cell, so that no window is ever empty."""
    away = torch.linspace(0, 1, WINDOWS)[:, None] - (torch.arange(CELLS) + 0.5) / CELLS
    along = (-((away / WINDOW_RADIUS) ** 2) / 2).clamp(min=-20).softmax(1)
    return torch.kron(along, along) + 0.02 / CELLS**2

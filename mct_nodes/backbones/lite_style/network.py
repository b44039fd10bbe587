"""The lite backbone for style. The network matches regions and gates each change; colour_transfer moves the colours."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...curves import Curves
from ...errors import InputError
from ...ops import colour_stats
from ...ops.interpolation import apply_curve
from ...utils.tensors import channels_last, device_constant
from ..base import Fetch, StyleBackbone, TrainingSpec, constant
from ..layers import image_stats
from ..layers.global_context import SCENE, GlobalContextBlock, mlp, normalised
from ..layers.mobilenet import MobileNet
from . import colour_transfer, features
from .features import CELLS, LIGHT_FEATURES, QUANTILES, ImageFeatures

WIDTH, EMBEDDING, KEY = 64, 32, 12
EMBEDDING_SCALES = (2.0, 3.0, 4.0)  # in each attention head's keys, at the start of training
HEADS = len(EMBEDDING_SCALES)
KNOTS, TONE_WAVES = 17, 6
MIN_SLOPE, MAX_SLOPE = 0.08, 4.0  # of the tone curve
OPTIONS = HEADS + 2  # a cell's candidate changes: each head's, the whole picture's, and undoing the tone curve
WINDOWS, WINDOW_SIGMA, GRID = 11, 0.085, 17  # windows along a side, their sigma as a share of it, and cells of curves
MIN_WEIGHT = 0.02  # of a cell in a window, so that none is ever empty
GATE_OF_TERM = (0, 1, 1, 2, 3, 4, 4)  # Cb and Cr share a gate
GATES = max(GATE_OF_TERM) + 1
OUTPUTS = (GATES * (OPTIONS + 1), colour_transfer.CHANGE_TERMS, 1, 1)  # gates, residual, blend weight, confidence
TERM_SCALES = (0.1, 0.03, 0.03, 0.3, 0.3, 0.1, 0.1)  # the usual size of each term of a change
OVERSHOOT = 1.2  # lets a softmax or sigmoid reach the whole of a change
GREY_CHROMA, FLAT_STD = 0.005, 0.08  # for new networks
HALF_OPEN_SHIFT = 0.015  # the mean colour difference at which the residual gate is 0.5


class LiteStyle(StyleBackbone):
    """`grey_chroma` and `flat_std` decide which references count as black and white: see `features.chroma_gain`.

    With `level_gates`, the network also says how far each quantile of luma moves towards the reference's.
    """

    training_spec = TrainingSpec(
        scheme="lite_style",
        settings={"grey_chroma": GREY_CHROMA, "flat_std": FLAT_STD, "level_gates": True},
        upgrades_start=True,
    )
    capturable = True
    side_multiple = 16
    grid_follows_size = False

    def __init__(
        self, size: int = 128, grey_chroma: float = 0.012, flat_std: float = 0.0, level_gates: bool = False
    ) -> None:
        super().__init__(size, grey_chroma=grey_chroma, flat_std=flat_std, level_gates=level_gates)
        if not all(isinstance(each, float) and 0 <= each < 1 for each in (grey_chroma, flat_std)):
            raise InputError(f"grey_chroma and flat_std must be from 0 to 1, not {grey_chroma} and {flat_std}.")
        self.encoder = MobileNet().requires_grad_(False)
        self.read_cell = mlp(MobileNet.FINE + MobileNet.COARSE + LIGHT_FEATURES, 2 * WIDTH, WIDTH)
        self.read_scene = nn.Linear(2 * LIGHT_FEATURES, SCENE)
        self.reading_exchange = GlobalContextBlock(WIDTH)
        self.subject = nn.Linear(WIDTH, EMBEDDING)
        self.subject_scales = nn.Parameter(torch.tensor(EMBEDDING_SCALES).log())
        self.key = nn.Linear(WIDTH + LIGHT_FEATURES, HEADS * KEY)

        self.meet_cell = mlp(WIDTH + 4 * HEADS, WIDTH, WIDTH)
        self.meet_scene = mlp(2 * SCENE + WIDTH + 2 * QUANTILES, SCENE, SCENE)
        self.read_changes = nn.Linear(OPTIONS * colour_transfer.CHANGE_TERMS, WIDTH)
        self.exchanges = nn.ModuleList(GlobalContextBlock(WIDTH) for _ in range(2))
        self.head = nn.ModuleDict(
            {
                "importance": nn.Linear(WIDTH, HEADS),
                "tone": nn.Linear(SCENE, 4 + TONE_WAVES + (QUANTILES if level_gates else 0)),
                "change": nn.Linear(WIDTH, sum(OUTPUTS)),
            }
        )
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.windows = constant(_windows())
        self.identity = constant(Curves.identity(KNOTS).knots)
        steps = (torch.arange(KNOTS - 1) + 0.5) / (KNOTS - 1)
        self.waves = constant(torch.cos(math.pi * torch.arange(TONE_WAVES)[:, None] * steps**0.7))

    def load_encoder(self, fetch: Fetch, photos: Tensor) -> None:
        self.encoder.load_state_dict(fetch(MobileNet.REPOSITORY))

    def forward(self, image: Tensor, reference: Tensor) -> Curves:
        return self.compare(image, *self.encode(self.extract_features(torch.cat([image, reference])), len(image)))[0]

    def extract_features(self, image: Tensor) -> tuple[Tensor, ...]:
        """Of the pictures followed by their references: both at once halves the number of operations."""
        samples = features.samples(image)
        colours, weights = samples[..., :3], samples[..., 3] + 1e-9
        moments = colour_stats.moments(colours, weights)
        encoded = self._encoder_features(image[..., :3].contiguous())
        return colours, weights, moments, features.light_features(moments), encoded

    def encode(self, extracted: tuple[Tensor, ...], count: int) -> tuple[ImageFeatures, ImageFeatures]:
        """The features of the first `count`, which are the pictures, and of their references."""
        colours, weights, moments, light, encoded = extracted
        cells = self.read_cell(torch.cat([encoded, light], -1))
        scene = self.read_scene(torch.cat(torch.std_mean(light, 1), 1))
        cells, scene = self.reading_exchange(cells.unflatten(1, (CELLS, CELLS)), scene)
        cells = normalised(cells.flatten(1, 2))
        embeddings = F.normalize(self.subject(cells), dim=2)
        keys = self.key(torch.cat([cells, light], -1)).unflatten(2, (HEADS, KEY)).transpose(1, 2)
        keys = torch.cat([embeddings[:, None] * self.subject_scales.exp()[:, None, None], keys / 2], -1)
        both = colours, weights, F.normalize(weights.sum(2), 1), moments, cells, normalised(scene), embeddings, keys
        wanted = (part[count:].expand(count, *part.shape[1:]) for part in both)
        return ImageFeatures(*(part[:count] for part in both)), ImageFeatures(*wanted)

    def compare(self, image: Tensor, given: ImageFeatures, wanted: ImageFeatures) -> tuple[Curves, Tensor]:
        """The curves, and each cell's confidence: the log odds that the reference has a plausible colour for it."""
        # Self-attention beside cross-attention: if the two are one picture, their difference is exactly zero.
        own, own_match = features.attend(given.keys, given)
        other, other_match = features.attend(given.keys, wanted)
        own_fixed, other_fixed = own.detach().flatten(1, 2), other.detach().flatten(1, 2)  # halves the cost of training
        shifts = other_fixed @ wanted.moments[..., 0, 1:4] - own_fixed @ given.moments[..., 0, 1:4]
        shifts = shifts.unflatten(1, (HEADS, -1))
        hints = torch.cat([((other_match - own_match) / 4).tanh() * 3, shifts * 8], -1)
        cells = given.cells + self.meet_cell(torch.cat([given.cells, hints.transpose(1, 2).flatten(2)], -1))
        lumas = features.luma_samples(given, wanted)
        levels = features.luma_quantiles(lumas, given.cell_weights, wanted.cell_weights)
        scene = self.meet_scene(torch.cat([given.scene, wanted.scene, cells.mean(1), levels.flatten(1) * 4 - 2], 1))
        # The learned residuals fade out as the two pictures' colours come to agree.
        difference = shifts.abs().mean((1, 2, 3))[:, None]
        residual_gate = difference / (difference + HALF_OPEN_SHIFT)

        # The tone curve matches quantiles, with more weight on the cells that the pictures have in common.
        tone_terms = self.head["tone"](normalised(scene)) / 4
        importance = self.head["importance"](normalised(cells)).mT.flatten(1).softmax(1)[:, None]
        common = (2 * tone_terms[:, :1]).sigmoid()
        own_weights = torch.lerp(given.cell_weights, (importance @ own_fixed)[:, 0], common)
        other_weights = torch.lerp(wanted.cell_weights, (importance @ other_fixed)[:, 0], common)
        levels = features.luma_quantiles(lumas, own_weights, other_weights)
        tones = self._tone_curve(levels, tone_terms[:, 1:], residual_gate)

        toned = colour_stats.moments(apply_curve(tones, given.colours), given.weights)
        before = torch.cat([features.pooled_moments(own, own_weights, toned), toned[:, None, :, :4, :4]], 1)
        after = features.pooled_moments(other, other_weights, wanted.moments)
        after = torch.cat([after, given.moments[:, None, :, :4, :4]], 1)
        options = colour_transfer.change_between(before, after, toned[:, None, :, 0, 1:4]).permute(0, 2, 3, 1)
        changes, weight_logits, confidence = self._mix(options, cells, scene, residual_gate)
        windows = self.windows * (weight_logits.mT.sigmoid() + MIN_WEIGHT)
        maps = colour_transfer.blend(toned, changes, windows).flatten(2).mT.unflatten(2, (WINDOWS, -1))
        maps = channels_last(F.interpolate(maps, GRID, mode="bicubic", align_corners=True)).unflatten(3, (5, 3))

        wholes = features.whole_moments(given), features.whole_moments(wanted)
        gain = features.chroma_gain(*wholes, self.settings["grey_chroma"], self.settings["flat_std"])
        knots = colour_transfer.as_knots(tones, maps, gain)
        knots = torch.lerp(self.identity, knots, image_stats.non_flat_gate(image[..., :3])[..., None, None])
        return Curves(knots), confidence

    def _tone_curve(self, levels: Tensor, terms: Tensor, residual_gate: Tensor) -> Tensor:
        """One rising curve for all channels and cells, [frames, KNOTS]."""
        given, wanted = levels.unbind(1)
        stiffness, amount, lift, shape, gates = terms.tensor_split([1, 2, 3, 3 + TONE_WAVES], 1)
        if self.settings["level_gates"]:
            wanted = torch.lerp(given, wanted, OVERSHOOT * (2 * gates + 1).sigmoid())
        matched = colour_transfer.tone_curve(given, wanted, KNOTS, 3 * (4 * stiffness.tanh()).exp())
        log_slopes = (matched.diff() * (KNOTS - 1)).clamp(min=MIN_SLOPE).log() * (1 + amount.tanh())
        log_slopes = (log_slopes + residual_gate * shape @ self.waves).clamp(math.log(MIN_SLOPE), math.log(MAX_SLOPE))
        tones = F.pad(log_slopes.exp().cumsum(1) / (KNOTS - 1), (1, 0))
        shortfall = (wanted - apply_curve(tones, given)).mean(1, keepdim=True)
        return torch.clamp(tones + shortfall + residual_gate * lift / 4, 0, 1)

    def _mix(self, options: Tensor, cells: Tensor, scene: Tensor, residual_gate: Tensor) -> tuple[Tensor, ...]:
        """Each cell's change from options [frames, cells, terms, OPTIONS], and logits of its weight and confidence."""
        scales = device_constant(TERM_SCALES, options)
        cells = (cells + self.read_changes((options / scales[:, None]).flatten(2))).unflatten(1, (CELLS, CELLS))
        for exchange in self.exchanges:
            cells, scene = exchange(cells, scene)

        gates, residual, weight_logits, confidence = self.head["change"](normalised(cells.flatten(1, 2))).split(
            OUTPUTS, -1
        )
        # A gate's last logit stands for no change. Confidence favours the options that follow the reference.
        gates = gates.unflatten(2, (GATES, -1)) + F.pad(confidence.expand(-1, -1, HEADS + 1), (0, 2))[:, :, None] / 2
        gates = gates.softmax(3).index_select(2, device_constant(GATE_OF_TERM, gates, torch.long))
        changes = OVERSHOOT * (gates[..., :-1] * options).sum(3)
        return changes + (residual / 2).tanh() * 2 * scales * residual_gate[..., None], weight_logits, confidence

    def _encoder_features(self, pictures: Tensor) -> Tensor:
        # The encoder's features lie on every eighth pixel from the first. The shift centres them on the cells.
        shifted = F.pad(image_stats.at_one_contrast(pictures)[..., 4:, 4:], (0, 4, 0, 4), "replicate")
        fine, coarse = self.encoder(shifted.contiguous(memory_format=torch.channels_last))
        coarse = F.interpolate(F.pad(coarse, (0, 1, 0, 1), "replicate"), CELLS + 1, mode="bilinear", align_corners=True)
        fine = F.interpolate(fine, CELLS, mode="bilinear")
        both = (normalised(channels_last(part)) for part in (fine, coarse[..., :-1, :-1]))
        return torch.cat(list(both), -1).flatten(1, 2) / 2


def _windows() -> Tensor:
    """Gaussian weights [windows, cells]."""
    offsets = torch.linspace(0, 1, WINDOWS)[:, None] - (torch.arange(CELLS) + 0.5) / CELLS
    along = (-((offsets / WINDOW_SIGMA) ** 2) / 2).clamp(min=-20).softmax(1)
    return torch.kron(along, along) + MIN_WEIGHT / CELLS**2

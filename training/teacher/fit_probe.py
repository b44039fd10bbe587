"""Fits the linear probe of labels.py: python -m training.teacher.fit_probe PHOTOS

People are learned from the boxes of DETR (Carion et al. 2020), and skin from the skin-coloured patches of people. Sky,
water and plants are learned from the k-means clusters whose patches most often have their colours.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor
from tqdm import tqdm

from mct_nodes.ops.resize import resize
from mct_nodes.utils.tensors import channels_first, linear_step

from ..synthesis.ops import texture
from . import dinov2, labels
from .dinov2 import SIDE
from .kmeans import cluster_centres, nearest_centre

DETECTOR, PERSON_CLASS = "facebook/detr-resnet-50", 1
PHOTOS, PHOTO_SIDE, CHUNK = 896, 256, 8
CLUSTERS = 192
PRESENT, ABSENT = 0.9, 0.5  # detection scores. Boxes between the two are left out.
MIN_CHROMA = 0.04  # a photo with less says nothing about the colours of things
WEIGHT_DECAY = 3e-3
STRIDE = 3  # between the patches that a regression is fitted on


def fit(photos: Tensor, features: Tensor, scores: Tensor, boxes: Tensor) -> dict[str, Tensor]:
    """From photos [photos, side, side, 3], their `grey_features`, and DETR's person scores and boxes."""
    mean = features.mean((0, 1))
    centred = features - mean
    patches = centred.flatten(0, 1)
    basis = torch.linalg.eigh(patches[::3].T.cov()).eigenvectors[:, -labels.COMPONENTS :]
    colours = F.adaptive_avg_pool2d(channels_first(photos), SIDE).flatten(2).mT
    in_colour = ((colours.amax(2) - colours.amin(2)).mean(1) > MIN_CHROMA).repeat_interleave(SIDE**2)

    # Multiple-instance learning: a box also holds background, which the first fit finds and the second leaves out.
    inside, maybe = (inside_boxes(boxes, scores > level).flatten() for level in (PRESENT, ABSENT))
    first = probabilities(patches, logistic_regression(patches, inside.float(), inside == maybe))
    person_fit = logistic_regression(patches, inside * linear_step(first, 0.3, 0.6), inside == maybe)
    person = probabilities(patches, person_fit)

    skin = linear_step(person, 0.4, 0.7) * skin_coloured(colours.flatten(0, 1))
    first = probabilities(patches, logistic_regression(patches, skin, in_colour))
    skin_fit = logistic_regression(patches, linear_step(first, 0.25, 0.5) * linear_step(person, 0.2, 0.5), in_colour)

    vectors = labels.components(centred, basis).flatten(2).mT.flatten(0, 1)
    scenery = _scenery(vectors, _cues(photos), in_colour) * (1 - person[:, None])
    fits = [logistic_regression(patches, each, torch.ones_like(in_colour)) for each in scenery.T]
    found = torch.stack([*fits, skin_fit, person_fit], 1)
    return {"mean": mean, "basis": basis.contiguous(), "weight": found[:-1].clone(), "bias": found[-1].clone()}


def inside_boxes(boxes: Tensor, chosen: Tensor) -> Tensor:
    """Whether each patch's centre lies in a chosen box, given as (x, y, width, height): [photos, SIDE, SIDE]."""
    centres = (torch.arange(SIDE) + 0.5) / SIDE
    across, down = ((centres - boxes[..., :2, None]).abs() < boxes[..., 2:, None] / 2).unbind(2)
    return (chosen[..., None, None] & down[..., None] & across[..., None, :]).any(1)


def skin_coloured(colours: Tensor) -> Tensor:
    """By ratios alone, so that it holds for dark skin as for pale."""
    red, green, blue = colours.unbind(-1)
    return ((red > 1.1 * green) & (green > 0.92 * blue) & (green > 0.42 * red) & (blue > 0.25 * red)).float()


def logistic_regression(features: Tensor, targets: Tensor, counted: Tensor) -> Tensor:
    """The weights, followed by the bias."""
    features, targets = features[::STRIDE][counted[::STRIDE]], targets[::STRIDE][counted[::STRIDE]]
    fitted = torch.zeros(features.shape[1] + 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([fitted], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> float:
        optimizer.zero_grad()
        value = F.binary_cross_entropy_with_logits(features @ fitted[:-1] + 4 * fitted[-1], targets)
        value = value + WEIGHT_DECAY * fitted[:-1].square().sum()
        torch.autograd.backward(value)
        return value.item()

    optimizer.step(loss)
    return torch.cat([fitted[:-1], 4 * fitted[-1:]]).detach()  # the factor conditions the problem


def probabilities(features: Tensor, fitted: Tensor) -> Tensor:
    return (features @ fitted[:-1] + fitted[-1]).sigmoid()


def _scenery(vectors: Tensor, cues: Tensor, counted: Tensor) -> Tensor:
    """How far each patch's cluster is sky, water and plants: [patches, 3]."""
    clusters = nearest_centre(vectors, cluster_centres(vectors, CLUSTERS))
    sums = torch.zeros(CLUSTERS, cues.shape[1]).index_add(0, clusters[counted], cues[counted])
    blue, green, smooth, depth = sums.T / (torch.bincount(clusters[counted], minlength=CLUSTERS) + 1)
    sky = linear_step(blue, 0.1, 0.2) * linear_step(depth, 0.6, 0.45) * linear_step(smooth, 0.2, 0.55)
    water = linear_step(blue, 0.12, 0.24) * linear_step(depth, 0.48, 0.6) * linear_step(smooth, 0.02, 0.1)
    return torch.stack([sky, water, linear_step(green, 0.1, 0.26)], 1)[clusters]


def _cues(photos: Tensor) -> Tensor:
    """For each patch: whether it is blue, green and smooth, and how far down it lies."""
    planes = channels_first(resize(photos, 8 * SIDE, 8 * SIDE))
    red, green, blue = F.adaptive_avg_pool2d(planes, SIDE).unbind(1)
    cues = [
        (blue > red + 0.08) & (blue > 0.4),
        (green > 1.12 * blue) & (green > 0.98 * red) & (green > 0.08),
        texture(planes, SIDE)[:, 0] < 0.025,
        torch.linspace(0, 1, SIDE)[:, None].expand_as(red),
    ]
    return torch.stack([cue.float() for cue in cues], 3).flatten(0, 2)


@torch.no_grad()
def run_teachers(photos: Tensor) -> list[Tensor]:
    """What `fit` takes after the photos."""
    from transformers import DetrForObjectDetection

    network, detector = dinov2.load(photos.device), DetrForObjectDetection.from_pretrained(DETECTOR)
    parts = []
    for some in tqdm(photos.split(CHUNK), "Labelling", disable=None):
        found = detector(pixel_values=dinov2.imagenet_input(some, PHOTO_SIDE))
        parts.append(
            (labels.grey_features(network, some), found.logits.softmax(2)[..., PERSON_CLASS], found.pred_boxes)
        )
    return [torch.cat(each) for each in zip(*parts, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of varied photos, with people in many")
    paths = sorted(parser.parse_args().photos.iterdir())
    chosen = torch.randperm(len(paths), generator=torch.Generator().manual_seed(0))[:PHOTOS].tolist()
    squares = (
        Image.open(paths[index]).convert("RGB").resize((PHOTO_SIDE,) * 2, Image.Resampling.BILINEAR) for index in chosen
    )
    photos = torch.from_numpy(np.stack([np.asarray(square) for square in squares])) / 255
    save_file(fit(photos, *run_teachers(photos)), labels.PROBE)


if __name__ == "__main__":
    main()

"""Labels each patch of each training photo, with a linear probe on DINOv2's features."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from kornia.filters import gaussian_blur2d
from safetensors.torch import load_file
from torch import Tensor
from tqdm import tqdm

from mct_nodes.backbones.lite_style.network import EMBEDDING
from mct_nodes.io.atomic import written_whole
from mct_nodes.utils.tensors import to_float

from ..data.dataset import Data, to_device
from . import dinov2
from .dinov2 import SIDE

PROBE = Path(__file__).with_name("probe.safetensors")  # written by fit_probe.py
REGIONS = ("sky", "water", "plants", "skin", "person")
SKY, WATER, PLANTS, SKIN, PERSON = range(len(REGIONS))
COMPONENTS = EMBEDDING - 2  # the style network's embedding has these principal components, then skin and person
SKIN_LENGTH, PERSON_LENGTH = 0.7, 0.3  # in an embedding, against 1 for the components
CHUNK = {"cpu": 8}
GPU_CHUNK = 256


@torch.no_grad()
def load_labels(data: Data, folder: Path, device: torch.device) -> Tensor:
    """float16 [photos, COMPONENTS + regions, SIDE, SIDE] on the CPU, cached in `folder` for a resumed run."""
    path = folder / f"labels-{data.fingerprint}.cache"
    if not path.exists():
        network, probe = dinov2.load(device), to_device(load_file(PROBE), device)
        shape = len(data.pictures), COMPONENTS + len(REGIONS), SIDE, SIDE
        chunks = torch.arange(shape[0]).split(CHUNK.get(device.type, GPU_CHUNK))
        with written_whole(path) as draft:
            labels = np.lib.format.open_memmap(draft, "w+", np.float16, shape)
            for indices in tqdm(chunks, "Labelling", leave=False, disable=None):
                photos = to_float(data.pictures[indices][:, 0].to(device))
                labels[indices.numpy()] = apply_probe(probe, grey_features(network, photos)).half().cpu().numpy()
            del labels  # Windows cannot rename a mapped file
    return torch.from_numpy(np.load(path, mmap_mode="c"))


def grey_features(network: Any, photos: Tensor) -> Tensor:
    """Of the photos without their colour, so that a blue sky and a sunset get one label, as does skin in any light."""
    return dinov2.patch_features(network, photos.mean(3, keepdim=True).expand_as(photos))


def apply_probe(probe: dict[str, Tensor], features: Tensor) -> Tensor:
    """A unit vector of principal components, then the probability of each region, for each patch."""
    centred = features - probe["mean"]
    regions = (centred @ probe["weight"] + probe["bias"]).sigmoid()
    return torch.cat([components(centred, probe["basis"]), _as_maps(regions)], 1)


def components(centred: Tensor, basis: Tensor) -> Tensor:
    """Slightly blurred, since DINOv2 leaves a pattern of stray patches on flat areas."""
    return F.normalize(gaussian_blur2d(F.normalize(_as_maps(centred @ basis)), 3, (0.8, 0.8)))


def regions(labels: Tensor) -> Tensor:
    return labels[:, COMPONENTS:]


def embeddings(labels: Tensor) -> Tensor:
    """Unit vectors [photos, patches, EMBEDDING]: alike for two skies, unlike for sky and grass."""
    found = regions(labels)
    parts = [
        F.normalize(labels[:, :COMPONENTS]),
        SKIN_LENGTH * found[:, SKIN, None],
        PERSON_LENGTH * found[:, PERSON, None],
    ]
    return F.normalize(torch.cat(parts, 1)).flatten(2).mT


def _as_maps(patches: Tensor) -> Tensor:
    return patches.mT.reshape(len(patches), -1, SIDE, SIDE)

"""What each patch of each training photo shows, as a short vector: alike for two skies, unlike for sky and grass."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from kornia.filters import gaussian_blur2d
from torch import Tensor
from tqdm import tqdm

from mct_nodes.backbones.lite_style.features import CELLS
from mct_nodes.backbones.lite_style.network import SUBJECT
from mct_nodes.io.container import written_whole
from mct_nodes.utils.tensors import to_float

from ..data.dataset import Data
from ..models import pretrained
from . import dinov2

SIDE, FEATURES = CELLS, SUBJECT  # the network learns to give these same vectors
CHUNK = 8
BASIS_PHOTOS = 256


@torch.no_grad()
def load_subjects(data: Data, folder: Path, device: torch.device) -> Tensor:
    """Unit vectors, float16 [photos, SIDE * SIDE, FEATURES]. They are kept in `folder` for a resumed run."""
    path = folder / f"subjects-{data.fingerprint}.cache"
    if not path.exists():
        weights = {name: tensor.to(device) for name, tensor in pretrained.download(dinov2.REPOSITORY).items()}

        def features(indices: Tensor) -> Tensor:
            # In grey, or a blue sky and a sunset would be two subjects.
            grey = to_float(data.pictures[indices][:, 0].to(device)).mean(3, keepdim=True).expand(-1, -1, -1, 3)
            return dinov2.patch_features(weights, grey, SIDE).cpu()

        spread_out = data.training[:: max(1, len(data.training) // BASIS_PHOTOS)]
        sample = torch.cat([features(indices) for indices in spread_out.split(CHUNK)]).flatten(0, 1)
        centre, basis = sample.mean(0), torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -FEATURES:]
        with written_whole(path) as draft:
            subjects = np.lib.format.open_memmap(draft, "w+", np.float16, (len(data.pictures), SIDE * SIDE, FEATURES))
            for indices in tqdm(torch.arange(len(subjects)).split(CHUNK), "Labelling", leave=False, disable=None):
                subjects[indices.numpy()] = _evened((features(indices) - centre) @ basis).numpy()
            del subjects  # Windows cannot rename a mapped file
    return torch.from_numpy(np.load(path, mmap_mode="c"))


def _evened(features: Tensor) -> Tensor:
    """DINOv2 leaves a pattern of stray patches on flat areas. A slight blur removes it."""
    maps = F.normalize(features, dim=2).mT.unflatten(2, (SIDE, SIDE))
    return F.normalize(gaussian_blur2d(maps, 3, (0.8, 0.8)).flatten(2).mT, dim=2)

"""The metrics of `training.evaluate`, on pictures [pictures, height, width, 3] from 0 to 1."""

import warnings
from collections.abc import Callable

import torch
from kornia.color import rgb_to_lab
from kornia.metrics import ssim
from torch import Tensor, nn

from mct_nodes import InputError
from mct_nodes.utils.tensors import channels_first, from_float

from ..teacher import dinov2
from .validation import psnr

SSIM_WINDOW = 11
BAND_PIXELS = 1 << 20
KID_SUBSET = 1000
Extractor = Callable[[Tensor], Tensor]


def against_target(result: Tensor, target: Tensor) -> dict[str, float]:
    """PSNR, SSIM and colour difference of one picture, a band of rows at a time. `delta_e` is CIE 1976."""
    height, width = result.shape[1:3]
    if min(height, width) < SSIM_WINDOW:
        raise InputError(f"SSIM needs at least {SSIM_WINDOW} pixels a side.")
    rows, similarity, distance = max(1, BAND_PIXELS // width), 0.0, 0.0
    sides = [channels_first(side) for side in (result, target)]
    for top in range(0, height, rows):
        ours, theirs = (rgb_to_lab(side[:, :, top : top + rows]) for side in sides)
        distance += (ours - theirs).square().sum(1).sqrt().sum().item()
        if top + SSIM_WINDOW <= height:
            ours, theirs = (side[:, :, top : top + rows + SSIM_WINDOW - 1] for side in sides)
            similarity += ssim(ours, theirs, SSIM_WINDOW, padding="valid").sum().item()
    windows = 3 * (height - SSIM_WINDOW + 1) * (width - SSIM_WINDOW + 1)
    return {"psnr": psnr(result, target).item(), "ssim": similarity / windows, "delta_e": distance / (height * width)}


def feature_extractor(features: str, device: torch.device) -> Extractor:
    """Gives each picture's vector for FID and KID. Only Inception's compare with published figures."""
    try:
        from torchmetrics.image.fid import NoTrainInceptionV3

        inception = NoTrainInceptionV3("inception-v3-compat", ["2048"]).to(device) if features == "inception" else None
    except ImportError as error:
        raise InputError(f'FID and KID need `pip install ".[evaluate]"`: {error}') from error
    except OSError as error:
        raise InputError(f"Inception could not be downloaded ({error}). Try --features dinov2.") from error
    if inception is not None:
        # It resizes to 299 px itself, in the way that published figures use.
        return lambda pictures: inception(channels_first(from_float(pictures, torch.uint8)).to(device)).cpu()
    network = dinov2.load(device)
    return lambda pictures: dinov2.patch_features(network, pictures.to(device)).mean(1).cpu()


def between_sets(ours: Tensor, real: Tensor) -> dict[str, float]:
    """FID and KID of two sets of feature vectors."""
    from torchmetrics.image.fid import FrechetInceptionDistance
    from torchmetrics.image.kid import KernelInceptionDistance

    identity = nn.Identity()
    identity.num_features = ours.shape[1]  # type: ignore[assignment]
    fid = FrechetInceptionDistance(identity)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*will save all extracted features")
        kid = KernelInceptionDistance(identity, subset_size=min(len(ours), len(real), KID_SUBSET))
    for metric in (fid, kid):
        metric.update(real, real=True)
        metric.update(ours, real=False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return {"fid": fid.compute().item(), "kid": kid.compute()[0].item()}

"""What the timings are set beside."""

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes import Curves
from mct_nodes.utils.memory import allocate


def copy(image: Tensor) -> Tensor:
    return allocate(image.shape, image.dtype, image.device).copy_(image)


def published_slice(image: Tensor, curves: Curves) -> Tensor:
    """The paper's formulation: one 3-D look-up at full size for each input channel."""
    down, across = (torch.linspace(-1, 1, side, device=image.device) for side in image.shape[1:3])
    places = torch.stack([across.expand(len(down), -1), down[:, None].expand(-1, len(across))], -1)[None, None]
    volumes = curves.knots.permute(3, 0, 5, 4, 1, 2).contiguous()
    found = (
        F.grid_sample(volume, torch.cat([places, values[:, None] * 2 - 1], -1), align_corners=True)
        for volume, values in zip(volumes, image.split(1, -1), strict=True)
    )
    return (next(found) + next(found) + next(found))[:, :, 0].movedim(1, -1)


@functools.cache
def opencolorio_lut() -> Callable[[Tensor], Tensor]:
    """One fixed 33-point LUT, on as many threads as torch uses."""
    import PyOpenColorIO as ocio

    lut = ocio.Lut3DTransform(gridSize=33, interpolation=ocio.INTERP_TETRAHEDRAL)
    lut.setData(lut.getData() ** np.float32(0.8))
    processor = ocio.Config.CreateRaw().getProcessor(lut).getDefaultCPUProcessor()
    pool = ThreadPoolExecutor(torch.get_num_threads())

    def apply(image: Tensor) -> Tensor:
        out = allocate(image.shape, image.dtype, image.device)
        sources, results = (
            [
                ocio.PackedImageDesc(band.numpy(), band.shape[1], band.shape[0], 3)
                for band in each.flatten(0, 1).chunk(16)
            ]
            for each in (image, out)
        )
        list(pool.map(processor.apply, sources, results))
        return out

    return apply


def color_matcher(image: Tensor, reference: Tensor) -> object:
    """Its default method, as KJNodes' Color Match calls it."""
    from color_matcher import ColorMatcher

    return ColorMatcher().transfer(src=image[0].numpy(), ref=reference[0].numpy(), method="mkl")


@functools.cache
def transfer_color() -> dict[str, Callable[[Tensor, Tensor], object]]:
    """Each method of ComfyUI's own node, if COMFYUI_DIR names an installation that this Python can import."""
    if not (folder := os.environ.get("COMFYUI_DIR")):
        return {}
    sys.path.insert(0, folder)  # its `nodes`, not ours
    from comfy.cli_args import args

    args.cpu = True
    from comfy_extras.nodes_post_processing import ColorTransfer

    run = functools.partial(ColorTransfer.execute, source_stats={"source_stats": "per_frame"})
    return {
        f"Transfer Color, `{method}`": functools.partial(run, method=method)
        for method in ("histogram", "mkl_lab", "reinhard_lab")
    }

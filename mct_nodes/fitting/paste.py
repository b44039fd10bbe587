"""Brings an edit into its original's frame, and pastes parts of it there."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.filters import centres
from ..ops.masks import checked_mask, fitted_mask
from ..ops.resize import resize
from ..utils.batching import frame_count, item_for
from ..utils.memory import allocate
from ..utils.precision import full_precision
from ..utils.tensors import channels_first, channels_last, checked_image, clamp01, kept_where, to_float
from .alignment import align
from .preprocess import reduced, shape_of

BAND_PIXELS = 1 << 19
ALIGNMENT_SIDES = 44, 88, 176


@torch.no_grad()
@full_precision()
def align_edit(image: Tensor, original: Tensor) -> Tensor:
    """The edit cropped, or padded with its mirror image, by whole pixels to show what the original shows.

    Nothing is resampled. All frames get the median framing of the first, the middle and the last.
    """
    image, original = checked_image(image), checked_image(original)
    shapes, placements = (shape_of(original), shape_of(image)), []
    pixels = min(ALIGNMENT_SIDES[-1] ** 2, *(height * width for height, width in shapes))
    for frame in {0, len(image) // 2, len(image) - 1}:
        before, after = (reduced(each[item_for(frame, len(each))], pixels, 2)[:3] for each in (original, image))
        placements.append(
            align(before, after, torch.ones_like(before[:1]), shapes, ALIGNMENT_SIDES, flow=False).placement
        )
    return reframed(image, torch.stack(placements).median(0).values)


def reframed(target: Tensor, placement: Tensor) -> Tensor:
    """The window of the target that a placement's source shows, as a view if it can be one."""
    (x_scale, _, x), (_, y_scale, y) = placement[0].tolist()
    return _window(target, *_span(y, y_scale, target.shape[1]), *_span(x, x_scale, target.shape[2]))


@torch.no_grad()
@full_precision()
def paste_edit(image: Tensor, edit: Tensor, mask: Tensor) -> Tensor:
    """The image with the edit's colours where the mask is white. Both are stretched to the image's size.

    This is what ImageCompositeMasked does in the templates. Pixels where the mask is 0, and the image's alpha,
    come back bit for bit.
    """
    image, edit, masks = checked_image(image), checked_image(edit), checked_mask(mask)
    height, width = image.shape[1:3]
    out = allocate((frame_count(image, edit, masks), *image.shape[1:]), image.dtype, image.device).copy_(image)
    across, down = centres(width).to(image.device), centres(height).to(image.device)
    for frame, picture in enumerate(out):
        shares = fitted_mask(masks[item_for(frame, len(masks))].to(image.device), height, width, invert=False)[0]
        source = edit[item_for(frame, len(edit)), ..., :3].to(image.device)
        if source.shape[1] > height or source.shape[2] > width:
            source = resize(source, min(source.shape[1], height), min(source.shape[2], width))
        source = to_float(source)
        band_rows = max(1, BAND_PIXELS // width)
        for rows in (slice(top, top + band_rows) for top in range(0, height, band_rows)):
            used = shares[rows].amax(0).nonzero()
            if not len(used):
                continue
            window = rows, slice(int(used[0]), int(used[-1]) + 1)
            if source.shape[1:3] == (height, width):
                colours = source[0][window]
            else:
                places = torch.stack(torch.meshgrid(across[window[1]], down[rows], indexing="xy"), -1)[None]
                inside = places.clamp(*(_limits(source, sign) for sign in (-1, 1)))
                colours = channels_last(F.grid_sample(channels_first(source), inside, align_corners=False))[0]
            share, old = clamp01(shares[window])[..., None], picture[window][..., :3]
            old.copy_(kept_where(share == 0, old, torch.lerp(to_float(old), colours, share)))
    return out


def _limits(image: Tensor, sign: int) -> Tensor:
    """The x and y of a corner pixel's centre. Clamping to them stands for border padding, which Apple GPUs lack."""
    return image.new_tensor([sign * (1 - 1 / image.shape[2]), sign * (1 - 1 / image.shape[1])])


def _span(centre: float, scale: float, pixels: int) -> tuple[int, int]:
    start, stop = (round((centre + side * scale + 1) * pixels / 2) for side in (-1, 1))
    return min(start, pixels - 1), max(stop, min(start, pixels - 1) + 1, 1)


def _window(image: Tensor, top: int, bottom: int, left: int, right: int) -> Tensor:
    height, width = shape_of(image)
    if min(top, left) >= 0 and bottom <= height and right <= width:
        return image[:, top:bottom, left:right]
    rows, columns = _mirrored(top, bottom, height), _mirrored(left, right, width)
    samples = image.view(torch.int16) if image.dtype == torch.uint16 else image  # torch 2.7 cannot index uint16
    places = (rows[:, None] * width + columns).flatten().to(image.device)
    frames = [frame.flatten(0, 1).index_select(0, places) for frame in samples]
    return torch.unflatten(torch.stack(frames), 1, (len(rows), -1)).view(image.dtype)


def _mirrored(start: int, stop: int, pixels: int) -> Tensor:
    index = torch.arange(start, stop) % (2 * pixels)
    return torch.minimum(index, 2 * pixels - 1 - index)

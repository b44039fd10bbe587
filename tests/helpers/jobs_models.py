"""For the browser test: what to upload to each workflow that runs a model, and what should come out."""

import torch
from support import coordinates, sample

import mct_nodes
from mct_nodes.grading.adjust import adjust_curves

ONE_PHOTO = {
    "dehaze": ("dehaze", lambda: sample("hazy", 600)),
    "retouch": ("retouch", lambda: sample("dull", 600)),
    "exposure": ("exposure", lambda: sample("courtyard", 600) * 0.35),
    "white balance": ("whitebalance", lambda: sample("courtyard", 600) * torch.tensor([1, 0.85, 0.6])),
    "day to dusk": ("day2dusk", lambda: sample("wren", 600)),
    "dusk to day": ("dusk2day", lambda: sample("dull", 600)),
    "summer to autumn": ("summer2autumn", lambda: sample("pines", 600)),
    "autumn to summer": ("autumn2summer", lambda: graded("summer2autumn", sample("pines", 600))),
}


def graded(task, image, **options):
    return mct_nodes.load(task)(image, **options)


def oval(image, across):
    down, along = coordinates(image)
    return (((down - 0.5) ** 2 + (1.7 * (along - across)) ** 2) < 0.06).float()[None]


def composite(cut_out, background):
    return torch.lerp(background, cut_out[..., :3], cut_out[..., 3:])


def harmonized(cut_out, background):
    """The cut-out, graded against the background's style, as the Harmonize workflows do it."""
    small = torch.cat([mct_nodes.downsample(cut_out[..., :3]), mct_nodes.downsample(cut_out[..., 3:])[..., :1]], 3)
    curves = mct_nodes.load("style").predict(small, style=background)
    return mct_nodes.slice_curves(cut_out, adjust_curves(curves, 0.4, 0.4, 0.5, 0.35))


def harmonize_job(block):
    portrait, background = sample("portrait", 400), sample("dull", 600)[:, :400, 100:500]
    down, across = coordinates(portrait)
    subject = ((down - 0.62) ** 2 / 0.36 + (across - 0.42) ** 2 / 0.11 < 1).float()[None]
    cut_out = torch.cat([portrait, subject], 3)
    if not block:
        return [cut_out, background], composite(harmonized(cut_out, mct_nodes.style_reference(background)), background)
    pasted = composite(cut_out, background)
    around = mct_nodes.style_reference(pasted, subject[..., 0], invert_mask=True)
    return [torch.cat([pasted, 1 - subject], 3)], composite(harmonized(torch.cat([pasted, subject], 3), around), pasted)


def job(name):
    """(uploads in the order of the loaders, the result at strength 1), or None. Alpha 0 is a painted mask."""
    if name.lower() in ONE_PHOTO:
        task, photo = ONE_PHOTO[name.lower()]
        return [photo := (photo() * 255).round() / 255], graded(task, photo)
    hazy, wren, pines, look = (sample(each, 600) for each in ("hazy", "wren", "pines", "courtyard"))
    match name:
        case "Match style":
            painted = oval(look, 0.3)
            style = mct_nodes.style_reference(look, painted[..., 0])
            return [wren, torch.cat([look, 1 - painted], 3)], graded("style", wren, style=style)
        case "Match Style":
            return [wren, look], graded("style", wren, style=mct_nodes.style_reference(look))
        case "Masked edit":
            painted = oval(pines, 0.17)
            return [torch.cat([pines, 1 - painted], 3)], graded("summer2autumn", pines, mask=painted[..., 0])
        case "Harmonize" | "Harmonize block":
            return harmonize_job(block=name != "Harmonize")
        case "Chained models":
            return [hazy], graded("summer2autumn", graded("retouch", graded("dehaze", hazy)))
    return None

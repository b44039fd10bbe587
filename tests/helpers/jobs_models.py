"""For the browser test: what to upload to each workflow that runs a model, and what should come out."""

import torch
from support import coordinates, sample

import mct_nodes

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
        case "Chained models":
            return [hazy], graded("summer2autumn", graded("retouch", graded("dehaze", hazy)))
    return None

"""For the browser test: what to upload to each workflow for edits, and what should come out."""

import torch
from edits import disc, drifted, relit
from support import sample


def job(name):
    """(uploads in the order of the loaders, the result at strength 1), or None."""
    original = sample("portrait", 389)
    wanted = torch.where(disc(original), original.flip(1, 2), original)
    decoded = drifted(wanted)[:, 2:-3, 2:-3]  # cropped to a multiple of 8, as by a VAE
    match name:
        case "Small edit to full size" | "Lift Edit":
            return [original, relit(wanted)[:, 6:, :-12]], relit(wanted)
        case "Edit drift":
            return [original, decoded], wanted
        case "Fix Edit Drift":
            return [decoded, original], wanted[:, 2:-3, 2:-3]
        case "Inpaint seam":
            return [torch.cat([original, ~disc(original, 0.25)[None]], 3), decoded], wanted
        case "Inpaint Seam":
            return [decoded, original], wanted
    return None

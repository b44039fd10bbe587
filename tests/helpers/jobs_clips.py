"""For the browser test: what to upload to each workflow for clips, and what should come out."""

from videos import along, drifted, pan


def job(name):
    """(uploads in the order of the loaders, the result at strength 1), or None."""
    clean = pan(12, name="wren")
    match name:
        case "Grade a long video":  # dark, since retouch leaves a good clip unchanged
            return [clean * 0.2], None
        case "Drifting video":
            return [drifted(clean, along(clean))], None
        case "Join two clips":
            return [clean[:6], drifted(clean[6:], 1)], None
        case "Deflicker":  # one frame, since a blueprint's IMAGE comes from Load Image
            return [drifted(clean[:1], 1), clean[:1], clean[:1]], clean[:1]
    return None

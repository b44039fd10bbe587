"""Writes a LUT as a .cube file."""

import re
from pathlib import Path

from ..grading.lut import Lut
from .atomic import written_whole


def write_cube(path: str | Path, lut: Lut, title: str = "MCT", replace: bool = True) -> None:
    lines = [
        "# Made by ComfyUI-MCT, for display-referred sRGB or Rec.709 pictures. Not for log or linear footage.",
        f"# {lut.verdict}",
        'TITLE "{}"'.format(re.sub(r"[^ !#-~]", "_", title)[:200]),  # printable ASCII, less the quote
        f"LUT_3D_SIZE {len(lut.table)}",
        *(f"{red:.6f} {green:.6f} {blue:.6f}" for red, green, blue in lut.table.view(-1, 3).tolist()),
    ]
    with written_whole(Path(path), replace) as partial:
        partial.write_text("\n".join([*lines, ""]), "ascii", newline="\n")

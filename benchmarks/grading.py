"""Adjust Curves, looks and LUTs, through the nodes, Python and `mct`."""

import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path

import mct_nodes
from mct_nodes import cli

from .measuring import Work, grid, side_by_side
from .subjects import SIZES, load_nodes, photo, save


def by_size() -> None:
    columns = {}
    for name in ("512 px", "4K"):
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = side_by_side(_works(Path(folder), SIZES[name]))
    grid("Adjusting and reusing curves, ms", columns)


def _works(folder: Path, size: tuple[int, int]) -> dict[str, Work]:
    nodes, own, other = load_nodes(), photo(*size), photo(*size, name="wren")
    curves = mct_nodes.load("dehaze").predict(mct_nodes.downsample(own))
    mct_nodes.save_curves(saved := folder / "a.curves.safetensors", curves)
    own_file, other_file = save(folder / "own.jpg", own), save(folder / "other.jpg", other)

    def command(*arguments: object) -> None:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            cli.main([*map(str, (saved, *arguments, "-o", folder / "out.jpg", "--overwrite"))])

    return {
        "Adjust Curves": partial(nodes.MCTAdjustCurves, curves, 0.5, 1, 0.2, 1, True),
        "`adjust_curves`": partial(mct_nodes.adjust_curves, curves, 0.5, 1, 0.2, 1, True),
        "Curve Slice, without the check of the picture": partial(
            nodes.MCTCurveSlice, own, replace(curves, thumbnail=None)
        ),
        "Curve Slice, on the curves' own picture": partial(nodes.MCTCurveSlice, own, curves),
        "Curve Slice, on another picture": partial(nodes.MCTCurveSlice, other, curves),
        "`slice_curves`, on another picture": partial(mct_nodes.slice_curves, other, curves),
        "`global_look`, needed once for other pictures": partial(mct_nodes.global_look, curves),
        "`fit_lut`": partial(mct_nodes.fit_lut, curves, own),
        "`mct` with saved curves": partial(command, own_file),
        "`mct` with saved curves, adjusted": partial(command, own_file, "--brightness=0.5", "--hold-black"),
        "`mct` with saved curves, on another picture": partial(command, other_file),
    }

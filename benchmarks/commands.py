"""The `mct` command, beside libvips only decoding and encoding the same files with the same settings."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import pyvips

import mct_nodes
from mct_nodes import cli
from mct_nodes.io.formats import jpeg, png

from .measuring import Work, grid, header, row, seconds, side_by_side
from .subjects import MEGAPIXEL, ROOT, SIZES, edited, photo, save

FOLDER_PHOTOS = 200
OPTIONS = {".jpg": jpeg.OPTIONS, ".png": png.OPTIONS}
SUFFIXES = (".jpg", ".png", ".tif", ".webp", ".heic")
SCENES = ("hazy", "pines", "dull", "portrait")


def by_size() -> None:
    columns = {}
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = side_by_side(_works(Path(folder), size))
    grid("One JPEG, ms", columns, ("4K", "100 MP"))


def _works(folder: Path, size: tuple[int, int]) -> dict[str, Work]:
    image, out, curves = photo(*size), folder / "out.jpg", folder / "a.curves.safetensors"
    source, edit = save(folder / "photo.jpg", image), save(folder / "edit.jpg", edited(image))
    drifted = save(folder / "drifted.jpg", edited(image) ** (1 / 1.3))  # `edited` raises to 1.4
    look, wide = save(folder / "look.jpg", photo(*MEGAPIXEL, name="dull")), folder / "wide.jpg"
    pyvips.Image.new_from_file(source).icc_transform("p3", input_profile="srgb").write_to_file(wide, Q=95)
    mct_nodes.save_curves(curves, mct_nodes.load("dehaze").predict(image))
    return {
        "Only decoding and encoding": partial(_recode, source, out),
        "`mct dehaze`": partial(_run, out, "dehaze", source),
        "`mct dehaze`, Display P3": partial(_run, out, "dehaze", wide),
        "`mct style`": partial(_run, out, "style", source, "--reference", look),
        "`mct exposure`": partial(_run, out, "exposure", source),
        "`mct whitebalance`": partial(_run, out, "whitebalance", source),
        "`mct fit`": partial(_run, out, "fit", source, "--target", edit),
        "`mct fit --paste`": partial(_run, out, "fit", source, "--target", edit, "--paste"),
        "`mct fix-edit`": partial(_run, out, "fix-edit", drifted, "--original", source),
        "`mct fix-edit --paste`": partial(_run, out, "fix-edit", drifted, "--original", source, "--paste"),
        "`mct` with saved curves": partial(_run, out, curves, source),
    }


def formats() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        columns = {}
        for name in ("512 px", "4K"):
            image = photo(*SIZES[name])
            sources = {suffix[1:].upper(): save(Path(scratch, "in" + suffix), image) for suffix in SUFFIXES}
            works: dict[str, Work] = {
                label: partial(_run, source.with_stem("out"), "dehaze", source) for label, source in sources.items()
            }
            columns[name] = side_by_side(works)
    grid("`mct dehaze`, from and to one format, ms", columns)


def folders() -> None:
    header(f"{FOLDER_PHOTOS} photos of 4K, ms each", "`mct dehaze`", "Only decoding and encoding", "Ratio")
    for suffix in (".jpg", ".png"):
        with tempfile.TemporaryDirectory() as scratch:
            given, out = Path(scratch, "in"), Path(scratch, "out")
            sources = [given / f"{index}{suffix}" for index in range(FOLDER_PHOTOS)]
            for source, scene in zip(sources, SCENES, strict=False):
                save(source, photo(*SIZES["4K"], name=scene))
            for index in range(len(SCENES), FOLDER_PHOTOS):
                shutil.copy(sources[index % len(SCENES)], sources[index])
            command = [sys.executable, "-m", "mct_nodes", "dehaze", str(given), "-o", str(out)]
            # Half before and half after, in case the machine's speed drifts.
            codecs = seconds(partial(_recode_all, sources[: FOLDER_PHOTOS // 2], Path(scratch)))
            ours = seconds(partial(subprocess.run, command, cwd=ROOT, check=True, capture_output=True))
            codecs += seconds(partial(_recode_all, sources[FOLDER_PHOTOS // 2 :], Path(scratch)))
        row(suffix[1:].upper(), 1000 * ours / FOLDER_PHOTOS, 1000 * codecs / FOLDER_PHOTOS, f"{ours / codecs:.2f}")


def _run(out: Path, *arguments: str | Path) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        if cli.main([*map(str, arguments), "-o", str(out), "--overwrite"]):
            raise SystemExit(f"mct {arguments[0]} failed.")


def _recode(source: Path, out: Path) -> None:
    pyvips.Image.new_from_file(source, access="sequential").write_to_file(out, **OPTIONS[out.suffix])


def _recode_all(sources: list[Path], folder: Path) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(_recode, sources, [folder / source.name for source in sources]))

"""Which files the command reads and writes, and what it says when it cannot."""

import os
import sys
from pathlib import Path

import pytest
import torch
from support import as_pillow, psnr, read, sample

import mct_nodes
from mct_nodes import cli
from mct_nodes.cli import main
from mct_nodes.grading.adjust import adjust_curves
from mct_nodes.io.formats.base import MAX_MEGAPIXELS


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        as_pillow(sample("hazy", 96)).save(name)


def listing(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_gives_what_the_python_api_gives():
    make("in.png")
    assert main(["dehaze", "in.png", "-o", "new/out.png", "--strength", "0.7"]) == 0
    assert psnr(read("new/out.png"), mct_nodes.load("dehaze")(read("in.png"), 0.7)) > 55


def test_a_folder_as_people_keep_it():
    names = ["A b.JPG", "shot[1].png", "x.png[Q=1].webp", "été/50% #2.tif"]
    make(*(f"in/{name}" for name in [*names, "old.gif", ".thumbnails/a.png"]))
    for junk in (".DS_Store", "Thumbs.db", "notes.txt", "._A b.JPG"):
        Path("in", junk).write_text("junk")
    assert main(["retouch", "in", "-o", "out [2]"]) == 0
    assert listing("out [2]") == sorted([*names, "old.png"])


def test_every_file_of_a_folder_is_done_or_named(capsys):
    make("in/a.bmp", "in/b.mpo", "in/c.jfif", "in/.hidden.png", "in/.cache/d.png")
    for name in (
        "raw.CR3",
        "layers.psd",
        "notes.txt",
        "live.MOV",
        ".DS_Store",
        *(f"{number:02}.xmp" for number in range(12)),
    ):
        Path("in", name).write_text("junk")
    assert main(["dehaze", "in", "-o", "out"]) == 1 and listing("out") == ["a.png", "b.jpg", "c.jfif"]
    said = capsys.readouterr()
    named = (
        "raw.CR3 is a camera raw",
        "layers.psd",
        "notes.txt",
        "live.MOV",
        ".hidden.png",
        ".cache",
        "09.xmp and 2 more",
    )
    assert all(name in said.err for name in named) and ".DS_Store" not in said.err
    assert said.out == "3 written to out, 2 not done\n"


def test_what_an_output_lacks_is_named_for_that_file(capsys):
    make("in/plain.jpg", "in/motion.jpg")
    Path("in/motion.jpg").write_bytes(Path("in/plain.jpg").read_bytes() + b"\0\0\0\x18ftypmp42")
    assert main(["dehaze", "in", "-o", "out"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "motion.jpg: not kept" in line and "video" in line


def test_a_file_that_appears_during_the_run_stays(monkeypatch, capsys):
    def slice_curves(pixels, *rest, **options):
        Path("out.png").write_text("another run's")
        return pixels

    make("in.png")
    monkeypatch.setattr(cli.run, "slice_curves", slice_curves)
    assert main(["dehaze", "in.png", "-o", "out.png"]) == 1 and "out.png appeared" in capsys.readouterr().err
    assert Path("out.png").read_text() == "another run's" and listing() == ["in.png", "out.png"]


def test_an_unforeseen_error_ends_only_its_own_picture(monkeypatch, capsys):
    make("in/a.png")
    as_pillow(torch.rand(1, 7, 7, 3)).save("in/odd.png")
    monkeypatch.setattr(cli.run, "slice_curves", lambda pixels, *rest, **options: {96: pixels}[pixels.shape[2]])
    assert main(["dehaze", "in", "-o", "out"]) == 1 and listing("out") == ["a.png"]
    assert "odd.png failed with KeyError" in capsys.readouterr().err


def test_a_terminal_shows_the_progress_of_a_folder(monkeypatch, capsys):
    make("in/a.png", "in/b.png")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["dehaze", "in", "-o", "out", "--device", "cpu"]) == 0 and "0/2" in capsys.readouterr().err


def test_the_change_is_adjusted_as_in_python():
    make("in.png")
    assert main(["dehaze", "in.png", "-o", "out.png", "--tint", "0", "--contrast", "0.5", "--hold-white"]) == 0
    image = read("in.png")
    curves = adjust_curves(
        mct_nodes.load("dehaze").predict(mct_nodes.downsample(image)), tint=0, contrast=0.5, hold_white=True
    )
    assert psnr(read("out.png"), mct_nodes.slice_curves(image, curves)) > 50


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_linked_folders_are_followed_once():
    make("in/own/a.png", "elsewhere/b.png")
    links = {"in/linked": "elsewhere", "in/again": "in/own", "in/own/up": ".", "elsewhere/back": "in", "in/old": "out"}
    for link, goal in links.items():
        Path(link).symlink_to(Path(goal).absolute())
    for _ in range(2):
        assert main(["dehaze", "in", "-o", "out", "--overwrite"]) == 0
    assert listing("out") == ["linked/b.png", "own/a.png"]


def test_a_folder_that_cannot_be_opened_is_named_and_the_rest_are_done(monkeypatch, capsys):
    def scandir(path, open_folder=os.scandir):
        if Path(path).name == "private":
            raise PermissionError(13, "Permission denied", path)
        return open_folder(path)

    make("in/a.png", "in/private/b.png")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert main(["dehaze", "in", "-o", "out"]) == 1
    assert "private" in capsys.readouterr().err and listing("out") == ["a.png"]


def test_results_inside_the_input_folder_are_not_inputs():
    make("in/a.png")
    for _ in range(2):
        assert main(["dehaze", "in", "-o", "in/done", "--overwrite"]) == 0
    assert listing("in") == ["a.png", "done/a.png"]


@pytest.mark.parametrize("output", ["a.png", "b.png", "."])
def test_nothing_is_overwritten_unless_asked(capsys, output):
    make("a.png", "b.png")
    before = Path("a.png").read_bytes()
    assert main(["dehaze", "a.png", "-o", output]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes() == before
    assert main(["dehaze", "a.png", "-o", output, "--overwrite"]) == 0
    assert Path("a.png").read_bytes() != Path("b.png").read_bytes()


def test_two_inputs_never_share_an_output(capsys):
    make("one/a.png", "two/A.png", "two/b.png")
    assert main(["dehaze", "one", "two", "-o", "out", "--overwrite"]) == 1
    assert listing("out") == ["b.png"] and "would both become" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_broken_picture_is_named_and_the_rest_are_done(capsys, suffix):
    make("in/good.png", f"in/cut.{suffix}")
    cut = Path(f"in/cut.{suffix}")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    Path("in/empty.jpg").touch()
    assert main(["dehaze", "in", "gone.jpg", "-o", "out"]) == 1
    errors = capsys.readouterr().err
    assert all(name in errors for name in (cut.name, "empty.jpg", "gone.jpg"))
    assert listing("out") == ["good.png"]


def test_a_picture_that_does_not_fit_in_memory_is_named_and_the_rest_are_done(monkeypatch, capsys):
    def slice_curves(pixels, *rest, **options):
        return torch.empty(1 << 60, dtype=torch.uint8) if pixels.shape[1] == 7 else pixels

    make("in/a.png")
    as_pillow(torch.rand(1, 7, 7, 3)).save("in/huge.png")
    monkeypatch.setattr(cli.run, "slice_curves", slice_curves)
    assert main(["dehaze", "in", "-o", "out"]) == 1 and listing("out") == ["a.png"]
    assert "huge.png does not fit in memory" in capsys.readouterr().err


def test_a_failed_write_leaves_the_old_file_and_no_other(capsys):
    as_pillow(sample("hazy")).resize((20_000, 2)).save("too wide.png")
    Path("out.webp").write_text("old")
    assert main(["dehaze", "too wide.png", "-o", "out.webp", "--overwrite"]) == 1
    assert "out.webp cannot be written" in capsys.readouterr().err
    assert listing() == ["out.webp", "too wide.png"] and Path("out.webp").read_text() == "old"


def test_a_picture_past_the_limit_is_refused_from_its_header(capsys):
    make("huge.jpg")
    stored = Path("huge.jpg").read_bytes()
    size_at = stored.index(b"\xff\xc0") + 5
    Path("huge.jpg").write_bytes(stored[:size_at] + (20_000).to_bytes(2, "big") * 2 + stored[size_at + 4 :])
    assert main(["dehaze", "huge.jpg", "-o", "out.png"]) == 1
    assert f"limit is {MAX_MEGAPIXELS} megapixels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sharpen a.png -o out.png", "dehaze, "),
        ("dehaze a.png -o out.xyz", "must end in one of"),
        ("dehaze a.png b.png -o out.png", "need a folder"),
        ("dehaze gone.png -o out.png", "gone.png does not exist"),
        ("dehaze a.png -o out.png --strength 9", "from 0 to 2"),
        ("dehaze a.png -o out.png --tint -1", "--tint must be from 0 to 2"),
        ("dehaze a.png -o out.png --device cuda:99", "device cuda:99 cannot be used"),
        ("dehaze a.png -o out.png --device graphics", "device graphics cannot be used"),
    ],
)
def test_a_command_that_cannot_run_says_why(capsys, command, message):
    make("a.png", "b.png")
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err and listing() == ["a.png", "b.png"]


def test_style_takes_a_reference_and_its_mask():
    make("in.png")
    look, mask = sample("portrait", 96), (torch.arange(96) < 40).float().expand(1, 96, 96)
    as_pillow(look).save("look.png")
    as_pillow(mask[..., None].expand_as(look)).convert("1").save("mask.png")
    for options, selection in (([], None), (["--mask", "mask.png", "--invert-mask"], 1 - mask)):
        assert main(["style", "in.png", "--reference", "look.png", "-o", "out.png", "--overwrite", *options]) == 0
        wanted = mct_nodes.load("style")(read("in.png"), style=mct_nodes.style_reference(look, selection))
        assert psnr(read("out.png"), wanted) > 50


def test_fit_lifts_one_edit_or_a_folder_of_them(capsys):
    make("in/a.png", "in/trip/b.png", "in/unedited.png")
    photo = read("in/a.png")
    Path("edits/trip").mkdir(parents=True)
    as_pillow(photo**2).resize((72, 48)).save("edits/A.tif")
    as_pillow(photo * 0.5).save("edits/trip/b.png")
    assert main(["fit", "in", "--target", "edits", "-o", "each"]) == 1
    assert "unedited.png has no edit" in capsys.readouterr().err
    assert psnr(read("each/a.png"), photo**2) > 38 and psnr(read("each/trip/b.png"), photo * 0.5) > 45
    assert main(["fit", "in", "--source", "in/a.png", "--target", "edits/A.tif", "--locality", "0", "-o", "all"]) == 0
    assert psnr(read("all/unedited.png"), photo**2) > 38


def test_fit_says_when_the_pictures_are_unrelated(capsys):
    make("in.png")
    as_pillow(sample("portrait")).save("other.png")
    assert main(["fit", "in.png", "--target", "other.png", "-o", "out.png"]) == 0
    assert "mct style" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["style", "--reference"], ["fit", "--target"]])
def test_a_reference_or_target_is_never_replaced(command, capsys):
    make("in.png", "guide.png")
    assert main([*command, "guide.png", "in.png", "-o", "guide.png", "--overwrite"]) == 1
    assert "would replace" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["style"], "add --reference"),
        (["style", "--reference", "missing.jpg"], "missing.jpg"),
        (["style", "--reference", "in.png", "--locality", "0"], "takes no --locality"),
        (["style", "--reference", "in.png", "--invert-mask"], "needs a --mask"),
        (["dehaze", "--reference", "in.png"], "takes no --reference"),
        (["fix-clip", "--reference", "in.png"], "takes no --reference"),
        (["fix-clip", "--hold-black"], "takes no --hold-black"),
        (["fit"], "needs --target"),
        (["fit", "--target", "in.png", "--locality", "3"], "from 0 to 1"),
        (["fit", "--target", "in.png", "--mask", "black.png"], "black.png selects nothing"),
    ],
)
def test_missing_and_stray_options_are_explained(command, message, capsys):
    make("in.png")
    as_pillow(torch.zeros(1, 4, 4, 3)).save("black.png")
    assert main([*command, "in.png", "-o", "out.png"]) == 2
    assert message in capsys.readouterr().err and not Path("out.png").exists()

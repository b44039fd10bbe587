"""`mct fit --paste` and `mct fix-edit`."""

from pathlib import Path

import pytest
import torch
from edits import disc, drifted, relit
from support import as_pillow, psnr, read, sample

from mct_nodes.cli import main
from mct_nodes.ops.resize import resize


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """The original, and the same with a new thing in it."""
    monkeypatch.chdir(tmp_path)
    original = sample("portrait", 320)
    as_pillow(original).save("original.png")
    return original, torch.where(disc(original), original.flip(1, 2, 3), original)


def test_fit_pastes_what_was_redrawn_and_says_what_it_kept(pictures, capsys):
    _, wanted = pictures
    as_pillow(relit(wanted)[:, 8:, :-16]).save("edit.png")
    assert main(["fit", "original.png", "--target", "edit.png", "--paste", "-o", "out.png"]) == 0
    assert psnr(read("out.png"), relit(wanted)) > 40 and "of the edit" in capsys.readouterr().err


def test_fix_edit_corrects_the_edit_or_pastes_it_on_the_original(pictures):
    original, wanted = pictures
    for folder, picture in (("edits", resize(drifted(wanted), 160, 160)), ("originals", original)):
        Path(folder).mkdir()
        as_pillow(picture).save(f"{folder}/a.png")
    assert main(["fix-edit", "edits", "--original", "originals", "-o", "small"]) == 0
    assert psnr(read("small/a.png"), resize(wanted, 160, 160)) > 40
    assert main(["fix-edit", "edits/a.png", "--original", "original.png", "--paste", "-o", "large.png"]) == 0
    far = ~disc(original, 0.27)[..., 0]
    assert torch.equal(read("large.png")[0][far], original[0][far]) and psnr(read("large.png"), wanted) > 30


def test_fix_edit_closes_the_seam_of_a_pasted_inpaint(pictures):
    original, wanted = pictures
    mask = disc(original, 0.25)
    as_pillow(torch.where(mask, drifted(wanted), original)).save("edit.png")
    as_pillow((~mask).float().expand_as(original)).save("mask.png")
    options = ["--original", "original.png", "--mask", "mask.png", "--invert-mask"]
    assert main(["fix-edit", "edit.png", *options, "-o", "out.png"]) == 0
    assert psnr(read("out.png"), wanted) > psnr(read("edit.png"), wanted) + 8


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["fix-edit"], "needs --original"),
        (["fix-edit", "--original", "original.png", "--locality", "0"], "takes no --locality"),
        (["dehaze", "--paste"], "takes no --paste"),
        (["fit", "--target", "original.png", "--source", "original.png", "--paste"], "takes no --source"),
    ],
)
def test_missing_and_stray_options_are_explained(pictures, command, message, capsys):
    assert main([*command, "original.png", "-o", "out.png"]) == 2
    assert message in capsys.readouterr().err

"""`mct`, the nodes and Python do the same to a video file."""

import pytest
import torch
from support import LEVEL, as_pillow, psnr, python, sample
from videos import along, drifted, pan, read, read_sound, write

import mct_nodes
from mct_nodes import video
from mct_nodes.cli import main

CLEAN = pan(16, name="wren")[:, :96, :128]


@pytest.fixture
def clip(tmp_path):
    return write(tmp_path / "clip.mp4", drifted(CLEAN, along(CLEAN)))


def mct(*arguments):
    return main(list(map(str, arguments)))


def made_by(pack, node, **inputs):
    """Without ComfyUI, a VIDEO is a path."""
    out = pack.call(node, **inputs)
    path = (out["result"] if isinstance(out, dict) else out)[0]
    frames = read(path)
    path.unlink()
    return frames


def test_drift_is_removed_alike_by_all_three(pack, clip, tmp_path, capsys):
    assert mct("fix-clip", clip, "-o", tmp_path / "mct.mp4") == 0
    assert "16 frames, 1 shot. Removed" in capsys.readouterr().out
    video.fix_video_drift(clip, tmp_path / "python.mp4")
    result = read(tmp_path / "mct.mp4")
    assert (result - CLEAN).mean((1, 2)).abs().max() < 1.5 * LEVEL and len(read_sound(tmp_path / "mct.mp4"))
    assert torch.equal(result, read(tmp_path / "python.mp4"))
    assert torch.equal(result, made_by(pack, "MCTFixVideoDrift", video=clip))


def test_ends_are_pinned_to_a_clip_or_a_picture_and_clips_are_joined(pack, tmp_path):
    first, second = write(tmp_path / "a.mp4", CLEAN[:8]), write(tmp_path / "b.mp4", drifted(CLEAN[7:], 1))
    as_pillow(CLEAN[-1:]).save(tmp_path / "end.png")
    for index, option in enumerate((("--first", first), ("--last", tmp_path / "end.png"))):
        assert mct("fix-clip", second, *option, "--flicker-only", "-o", tmp_path / f"{index}.mp4") == 0
        assert (read(tmp_path / f"{index}.mp4") - CLEAN[7:]).mean((1, 2)).abs().max() < 1.5 * LEVEL
    assert mct("fix-clip", second, "--after", first, "--overlap", 1, "-o", tmp_path / "joined.mp4") == 0
    joined = made_by(pack, "MCTJoinVideos", video=first, next_video=second, overlap=1)
    assert torch.equal(read(tmp_path / "joined.mp4"), joined) and psnr(joined, CLEAN) > 33


@pytest.mark.parametrize("task", ["retouch", "style"])
def test_a_model_grades_a_file_as_it_grades_the_frames(pack, tmp_path, task):
    # At 256 px and with no smooth sky, so that neither resizing nor rounding to 8 bits sways the network.
    scene = sample("pines", 600)
    frames = torch.cat([scene[:, 40:296, 3 * frame : 3 * frame + 256] for frame in range(16)])
    faded = (frames * 0.5 + 0.1) * (2 - 2 * along(CLEAN)).clamp(max=1)
    clip, look = write(tmp_path / "clip.mp4", faded), sample("courtyard")
    as_pillow(look).save(tmp_path / "look.png")
    options = ("--reference", tmp_path / "look.png") * (task == "style")
    assert mct(task, clip, *options, "--strength", 0.8, "-o", tmp_path / "out.mp4") == 0
    style, node_style = (each.style_reference(look) if options else None for each in (mct_nodes, pack.library))
    wanted = mct_nodes.load(task)(read(clip).clamp(0, 1), 0.8, style=style)
    by_node = made_by(
        pack, "MCTGradeVideo", video=clip, model=f"{task}-lite.safetensors", strength=0.8, style=node_style
    )
    for result in (read(tmp_path / "out.mp4"), by_node):
        assert psnr(result, wanted) > 32 and (result - wanted).mean((1, 2)).abs().max() < 2 * LEVEL
        assert result[-1].mean() < 3 * LEVEL  # the codec leaves a trace of the picture in the black


def test_saved_curves_go_on_a_video(pack, clip, tmp_path):
    curves = mct_nodes.Curves(mct_nodes.Curves.identity().knots * 0.5)
    mct_nodes.save_curves(tmp_path / "look.curves.safetensors", curves)
    assert mct(tmp_path / "look.curves.safetensors", clip, "-o", tmp_path / "out.mp4") == 0
    by_node = made_by(pack, "MCTSliceVideo", video=clip, curves=pack.library.Curves(curves.knots))
    assert torch.equal(read(tmp_path / "out.mp4"), by_node) and psnr(by_node, read(clip) / 2) > 36


def test_a_broken_video_is_named_and_the_others_are_done(clip, tmp_path, capsys):
    (tmp_path / "broken.mp4").write_bytes(clip.read_bytes()[:-3000])
    assert mct("retouch", tmp_path / "broken.mp4", clip, "-o", tmp_path / "out") == 1
    assert "broken.mp4 is damaged" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["clip.mp4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("retouch", "--flicker-only"), "Only fix-clip takes --flicker-only"),
        (("fix-clip", "--overlap", "1"), "--overlap needs --after"),
        (("fix-clip", "--first", "absent.png"), "absent.png is not a file"),
    ],
)
def test_wrong_options_are_refused(clip, tmp_path, capsys, options, message):
    assert mct(*options, clip, "-o", tmp_path / "out.mp4") == 2 and message in capsys.readouterr().err


def test_the_nodes_load_without_pyav_and_say_what_video_needs():
    python(
        "-c",
        "import sys; sys.modules['av'] = None\n"
        "import pytest, support\n"
        "pack = support.load_pack()\n"
        "with pytest.raises(pack.library.InputError, match='pip install av'):\n"
        "    pack.call('MCTFixVideoDrift', video='clip.mp4')",
    )

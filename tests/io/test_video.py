"""Video files keep all but their colour, and a bad one loses nothing."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from support import LEVEL, psnr
from videos import SAMPLE_RATE, along, drifted, frame_times, pan, read, read_sound, tone, write

from mct_nodes import Curves, InputError
from mct_nodes.io.video import ColourTags, VideoFile, VideoFrames
from mct_nodes.video import fix_video_drift, join_videos, slice_video

CLIP = pan(12, name="wren")
SAME, DARKER = Curves.identity(), Curves(Curves.identity().knots * torch.tensor([0.9, 0.7, 0.5]))
HLG = {"layout": "yuv420p10le", "color_primaries": 9, "color_trc": 18, "colorspace": 9, "color_range": 1}


def described(path):
    with av.open(str(path)) as source:
        stream = source.streams.video[0]
        tags = [getattr(stream.codec_context, tag) for tag in ColourTags._fields]
        return stream.codec_context.format.name, stream.average_rate, stream.sample_aspect_ratio or 1, tags


def sound_packets(path):
    with av.open(str(path)) as source:
        return [(packet.pts, bytes(packet)) for packet in source.demux(audio=0) if packet.size]


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"rate": Fraction(30000, 1001), "color_primaries": 1, "color_trc": 1, "colorspace": 1, "color_range": 1},
        {"colorspace": 1, "color_range": 2},
        {"layout": "yuv422p10le", "sample_aspect_ratio": Fraction(4, 3)},
    ],
    ids=["untagged", "Rec.709", "full range", "10-bit anamorphic"],
)
def test_a_video_keeps_its_sound_timing_depth_and_tags(tmp_path, kind):
    given, out = write(tmp_path / "in.mp4", CLIP, **kind), tmp_path / "out.mp4"
    slice_video(given, out, DARKER)
    assert described(out) == described(given) and frame_times(out) == frame_times(given)
    assert sound_packets(out) == sound_packets(given)
    wanted = read(given) * torch.tensor([0.9, 0.7, 0.5])
    assert psnr(read(out), wanted) > 36 and (read(out) - wanted).mean((0, 1, 2)).abs().max() < 0.5 * LEVEL


def test_ten_bits_are_not_rounded_to_eight(tmp_path):
    ramp = torch.linspace(0.4, 0.45, 192)[:, None].expand(4, 32, 192, 3)
    slice_video(write(tmp_path / "in.mp4", ramp, layout="yuv420p10le"), tmp_path / "out.mp4", SAME)
    assert len(read(tmp_path / "out.mp4")[0, 16, :, 1].unique()) > 30  # 8 bits hold 13 of these levels


def test_hlg_loses_its_drift_and_stays_hlg_but_is_not_graded_as_sdr(tmp_path):
    given, out = write(tmp_path / "in.mp4", drifted(CLIP, along(CLIP)), **HLG), tmp_path / "out.mp4"
    fix_video_drift(given, out)
    assert described(out) == described(given) and psnr(read(out)[-1], CLIP[-1]) > psnr(read(given)[-1], CLIP[-1]) + 5
    with pytest.raises(InputError, match=r"HDR \(HLG\)"):
        slice_video(given, tmp_path / "graded.mp4", DARKER)


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_a_rotated_video_is_graded_and_shown_upright(tmp_path, turn):
    given, out = write(tmp_path / "in.mp4", CLIP[:3], turn=turn), tmp_path / "out.mp4"
    slice_video(given, out, Curves(SAME.knots * torch.tensor([0.5, 1]).view(1, 2, 1, 1, 1, 1)))
    shown = read(given)
    assert psnr(read(out), shown * torch.linspace(0.5, 1, shown.shape[1])[:, None, None]) > 34


def test_a_variable_frame_rate_is_kept(tmp_path):
    given = write(tmp_path / "in.mp4", CLIP[:6], sound=None, times=[0, 40, 60, 200, 240, 500])
    slice_video(given, tmp_path / "out.mp4", SAME)
    assert frame_times(tmp_path / "out.mp4") == frame_times(given)


@pytest.mark.parametrize(
    ("name", "kind", "output"),
    [
        ("in.mov", {"codec": "prores_ks", "layout": "yuv422p10le", "sound": "pcm_s16le"}, "out.mov"),
        ("in.mkv", {"codec": "ffv1", "layout": "yuv444p12le", "sound": "pcm_s24le"}, "out.mkv"),
        ("in.mkv", {"codec": "ffv1", "layout": "bgr0", "sound": None}, "out.mp4"),
        ("in.avi", {"codec": "mjpeg", "layout": "yuvj420p", "sound": "pcm_s16le"}, "out.mp4"),
        ("in.mts", {}, "out.mp4"),
        ("in.mp4", {}, "out.webm"),
    ],
)
def test_other_codecs_and_containers(tmp_path, name, kind, output):
    clip = CLIP[:6, :63, :95] if kind.get("codec") == "ffv1" else CLIP[:6, :64, :96]
    given, out = write(tmp_path / name, clip, **kind), tmp_path / output
    slice_video(given, out, SAME)
    assert psnr(read(out), read(given)) > 33 and VideoFile(out).format.bits == VideoFile(given).format.bits
    assert len(VideoFile(out).sound_tracks()) == len(VideoFile(given).sound_tracks())
    if kind.get("sound", True):
        assert abs(len(read_sound(out)) - len(read_sound(given))) < 2048


def test_a_trimmed_video_in_a_buffer_keeps_its_sound_in_step(tmp_path):
    given, out = write(tmp_path / "in.mp4", CLIP), tmp_path / "out.mp4"
    slice_video(VideoFile(io.BytesIO(given.read_bytes()), start=0.125, duration=0.25), out, SAME)
    assert psnr(read(out), read(given)[3:9]) > 36 and frame_times(out)[0] == 0
    assert np.abs(read_sound(out)[2000:10000] - read_sound(given)[8000:16000]).max() < 0.05


def test_frames_in_memory_are_written_as_srgb_with_their_sound(tmp_path):
    out, sound = tmp_path / "out.mp4", torch.from_numpy(tone(2)).expand(2, -1)
    slice_video(VideoFrames(CLIP * 1.1, Fraction(16), 10, sound), out, SAME)
    assert (
        described(out) == ("yuv420p10le", 16, 1, list(ColourTags())) and psnr(read(out), (CLIP * 1.1).clamp(0, 1)) > 33
    )
    assert np.abs(read_sound(out)[2000:30000] - tone(2)[2000:30000]).max() < 0.05
    assert abs(len(read_sound(out)) - 0.75 * SAMPLE_RATE) <= 1024


def test_joined_clips_have_no_colour_jump_no_repeated_frame_and_their_sound_in_place(tmp_path):
    clean, out = pan(23, name="wren"), tmp_path / "out.mp4"
    first = write(tmp_path / "a.mp4", clean[:12], sound=None)
    second = write(tmp_path / "b.mkv", drifted(clean[11:], 1 + along(clean[11:]) / 2), colorspace=1, color_range=1)
    (drift,) = join_videos([first, second], out, overlap=1)
    assert not drift.join_advice and frame_times(out) == pytest.approx([frame / 24 for frame in range(23)], abs=1e-3)
    assert (read(out) - clean).mean((1, 2)).abs().max() < 1.5 * LEVEL
    sound = np.abs(read_sound(out))
    assert sound[:23000].max() < 0.01 and sound[26000:44000].max() > 0.4


def test_clips_that_cannot_be_joined_are_refused(tmp_path):
    first = write(tmp_path / "a.mp4", CLIP[:3])
    for other, overlap, message in (
        (write(tmp_path / "small.mp4", CLIP[:3, :64]), 0, "192 x 144 and 192 x 64"),
        (write(tmp_path / "hlg.mp4", CLIP[:3], **HLG), 0, "HLG"),
        (first, 3, "leaves none"),
    ):
        with pytest.raises(InputError, match=message):
            join_videos([first, other], tmp_path / "out.mp4", overlap)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.3, 0.6, 0.8])
def test_a_truncated_video_is_refused_and_nothing_is_written(tmp_path, suffix, kept):
    given, out = write(tmp_path / f"in{suffix}", pan(36, 2)[:, :48, :64], rate=12), tmp_path / "out.mp4"
    given.write_bytes(given.read_bytes()[: round(given.stat().st_size * kept)])
    out.write_bytes(b"earlier work")
    with pytest.raises(InputError, match=r"in\.m.*cut short"):
        slice_video(given, out, SAME, overwrite=True)
    assert out.read_bytes() == b"earlier work" and set(tmp_path.iterdir()) == {given, out}


def test_damage_in_the_middle_is_refused(tmp_path):
    given = write(tmp_path / "in.mp4", CLIP, sound=None)
    data = bytearray(given.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    given.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        slice_video(given, tmp_path / "out.mp4", SAME)
    assert list(tmp_path.iterdir()) == [given]


def test_what_cannot_be_kept_is_refused_by_name(tmp_path):
    plain, out = write(tmp_path / "plain.mp4", CLIP[:2]), tmp_path / "out.mp4"
    for given, output, message in (
        (write(tmp_path / "pq.mp4", CLIP[:2], **HLG | {"color_trc": 16}), out, r"HDR \(PQ"),
        (tmp_path / "absent.mp4", out, "cannot be read"),
        (plain, tmp_path / "out.gif", "must end in"),
        (plain, plain, "exists already"),
        (plain, plain / "out.mp4", "cannot be written"),
    ):
        with pytest.raises(InputError, match=message):
            slice_video(given, output, SAME)


def test_progress_rises_to_the_end_and_cancelling_leaves_no_file(tmp_path):
    given, seen = write(tmp_path / "in.mp4", CLIP), []
    fix_video_drift(given, tmp_path / "out.mp4", progress=lambda *told: seen.append(told))
    assert seen == sorted(seen) and seen[0] == (0, 12) and seen[-1] == (12, 12)

    def cancel(done, total):
        if done > 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fix_video_drift(given, tmp_path / "cancelled.mp4", progress=cancel)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "out.mp4"]


def test_a_job_gives_torch_its_threads_back_even_when_it_fails(tmp_path):
    def cancel(done, total):
        raise KeyboardInterrupt

    threads, video = torch.get_num_threads(), VideoFrames(torch.rand(3, 32, 32, 3), Fraction(25))
    torch.set_num_threads(4)
    try:
        with pytest.raises(KeyboardInterrupt):
            slice_video(video, tmp_path / "out.mp4", Curves.identity(), progress=cancel)
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(threads)

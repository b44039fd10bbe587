"""The video templates, and each kind of VIDEO, in a real ComfyUI."""

import json

import av
import pytest
import torch
from support import LEVEL, ROOT
from videos import SAMPLE_RATE, along, drifted, pan, read, read_sound, write

SHOT = along(pan(12))
FADE = torch.cat([torch.ones_like(SHOT), (2 - 2 * SHOT).clamp(max=1)])
UNFADED = torch.cat([pan(12, name="wren"), pan(12)])
CLEAN, DRIFTING = UNFADED * FADE, drifted(UNFADED, torch.cat([SHOT, 0 * SHOT])) * FADE


def run(comfy, **nodes):
    """The file that Save Video makes of the last node's output."""
    save = {"video": [list(nodes)[-1], 0], "filename_prefix": "clip", "format": "auto", "codec": "auto"}
    prompt = {key: {"class_type": kind, "inputs": given} for key, (kind, given) in nodes.items()}
    prompt["save"] = {"class_type": "SaveVideo", "inputs": save | {"format.codec": "auto"}}
    ticket = json.loads(comfy.fetch("/prompt", {"prompt": prompt}))["prompt_id"]
    outcome = comfy.wait_for(f"/history/{ticket}")[ticket]
    assert outcome["status"]["status_str"] == "success", outcome["status"]
    return comfy.base / "output" / outcome["outputs"]["save"]["images"][0]["filename"]


def loaded(comfy, name, clip, **kind):
    return "LoadVideo", {"file": write(comfy.base / "input" / f"{name}.mp4", clip, **kind).name}


def run_template(comfy, name, *clips, **kind):
    nodes = json.loads((ROOT / "example_workflows" / f"{name}.json").read_text())["nodes"]
    (node,) = (each for each in nodes if each["type"].startswith("MCT"))
    sockets = [each["name"] for each in node["inputs"] if each["link"]]
    schema = json.loads(comfy.fetch(f"/object_info/{node['type']}"))[node["type"]]
    widgets = [each for each in schema["input_order"]["required"] if each not in sockets]
    inputs = dict(zip(widgets, node["widgets_values"], strict=True)) | {each: [each, 0] for each in sockets}
    loaders = {each: loaded(comfy, f"{name} {each}", clip, **kind) for each, clip in zip(sockets, clips, strict=True)}
    return run(comfy, **loaders, node=(node["type"], inputs))


def check(path, wanted):
    assert (read(path) - wanted).mean((1, 2)).abs().max() < 2 * LEVEL
    assert abs(len(read_sound(path)) - len(wanted) / 24 * SAMPLE_RATE) <= 2048


def fixing(source):
    return "MCTFixVideoDrift", {"video": [source, 0], "remove": "drift and flicker", "strength": 1}


def test_the_templates_keep_a_cut_a_fade_and_the_sound(comfy):
    check(run_template(comfy, "Drifting video", DRIFTING), CLEAN)
    check(run_template(comfy, "Join two clips", CLEAN[:6], DRIFTING[6:]), CLEAN)
    graded = run_template(comfy, "Grade a long video", CLEAN * 0.5 + 0.1 * FADE)
    means = read(graded).mean((1, 2, 3))
    assert (means[17:] / means[17] - FADE.flatten()[17:]).abs().max() < 0.05 and len(read_sound(graded))


def test_a_ten_bit_hlg_clip_stays_so(comfy):
    tags = {"color_primaries": 9, "color_trc": 18, "colorspace": 9, "color_range": 1}
    with av.open(str(run_template(comfy, "Drifting video", DRIFTING, layout="yuv420p10le", **tags))) as saved:
        context = saved.streams.video[0].codec_context
        assert context.pix_fmt == "yuv420p10le" and {tag: getattr(context, tag) for tag in tags} == tags


def test_a_video_made_of_frames(comfy):
    parts = "GetVideoComponents", {"video": ["load", 0]}
    made = "CreateVideo", {"images": ["parts", 0], "audio": ["parts", 1], "fps": 24}
    path = run(comfy, load=loaded(comfy, "frames", DRIFTING), parts=parts, made=made, fix=fixing("made"))
    # Release 0.3.64 decodes a level too dark.
    assert (read(path) - CLEAN).mean((1, 2)).abs().max() < 3 * LEVEL and len(read_sound(path)) >= SAMPLE_RATE


def test_a_trimmed_video(comfy):
    if "Video Slice" not in json.loads(comfy.fetch("/object_info")):
        pytest.skip("This ComfyUI cannot trim")
    trim = "Video Slice", {"video": ["load", 0], "start_time": 0.5, "duration": 0.25, "strict_duration": False}
    check(run(comfy, load=loaded(comfy, "trimmed", DRIFTING), trim=trim, fix=fixing("trim")), CLEAN[12:18])

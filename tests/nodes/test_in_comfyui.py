"""The nodes in a real ComfyUI, through its HTTP API."""

import json
import os
import shutil
import subprocess
import urllib.error

import pytest
import torch
from PIL import Image
from server import comfy_python
from support import ROOT, SAMPLES, TASKS, psnr, read

import mct_nodes
from training import train


def expected(comfy, task):
    return mct_nodes.load(task)(read(comfy.base / "input" / "hazy.png"))


def test_the_nodes_are_listed(comfy, pack):
    nodes = {name: node for name, node in comfy.wait_for("/object_info").items() if node["category"] == "MCT"}
    assert nodes.keys() == pack.module.NODE_CLASS_MAPPINGS.keys()
    models = nodes["MCTBackbone"]["input"]["required"]["model"][0]
    assert "dehaze-lite.safetensors" in models and all(name.endswith(".safetensors") for name in models)


@pytest.mark.parametrize("task", TASKS)
def test_a_4k_photo_goes_through_the_graph(comfy, task):
    result, _ = comfy.run(f"{task}-lite.safetensors")
    assert result.shape == (1, 2160, 3840, 3) and psnr(result, expected(comfy, task)) > 48


def test_a_style_is_taken_from_a_reference(comfy):
    net = {"image": ["small", 0], "model": "style-lite.safetensors", "frames": "auto", "style": ["style", 0]}
    nodes = {
        "look": ("LoadImage", {"image": "dull.jpg"}),
        "style": ("MCTStyleReference", {"image": ["look", 0], "invert_mask": False, "weight": 0.5}),
        "net": ("MCTBackbone", net),
    }
    style = mct_nodes.style_reference(read(SAMPLES / "dull.jpg"))
    wanted = mct_nodes.load("style")(read(comfy.base / "input" / "hazy.png"), style=style)
    assert psnr(comfy.run_with(nodes)[0], wanted) > 45


def test_another_nodes_small_edit_is_lifted_to_4k(comfy):
    fit = {"source": ["proxy", 0], "target": ["edit", 0], "frames": "auto", "invert_mask": False, "locality": 0.7}
    nodes = {
        "proxy": ("MCTDownsample", {"image": ["load", 0], "size": 1024, "keep_shape": True}),
        "edit": ("ImageInvert", {"image": ["proxy", 0]}),
        "net": ("MCTFitCurves", fit),
    }
    result, outputs = comfy.run_with(nodes)
    assert psnr(result, 1 - read(comfy.base / "input" / "hazy.png")) > 40
    assert outputs.keys() == {"net", "save"} and outputs["net"]["warnings"] == [] and "%" in outputs["net"]["text"][0]


def test_load_images_empty_mask_gives_a_notice(comfy):
    result, outputs = comfy.run("dehaze-lite.safetensors", mask=["load", 1])
    assert "mask is empty" in outputs["slice"]["text"][0]
    assert psnr(result, read(comfy.base / "input" / "hazy.png")) > 48


def test_the_users_own_weights_are_found_and_reloaded_when_they_change(comfy):
    for task in TASKS:
        shutil.copy(ROOT / "pretrained" / f"{task}-lite.safetensors", comfy.base / "models/mct/mine.safetensors")
        assert psnr(comfy.run("mine.safetensors")[0], expected(comfy, task)) > 48


def test_a_look_trained_while_comfyui_runs_appears_in_the_list(comfy, tmp_path):
    for side, mode in (("input", "RGB"), ("target", "L")):
        (tmp_path / side).mkdir()
        for name in ("dull.jpg", "portrait.jpg"):
            with Image.open(SAMPLES / name) as photo:
                photo.convert(mode).save(tmp_path / side / name)
    out = comfy.base / "models/mct/my-look.safetensors"
    assert (
        train.main(["--task=retouch", "--start-from=retouch", f"--data={tmp_path}", f"--out={out}", "--steps=2"]) == 0
    )
    node = comfy.wait_for("/object_info/MCTBackbone")["MCTBackbone"]
    assert [name for name in node["input"]["required"]["model"][0] if "my-look" in name] == [out.name]


def test_curves_and_a_lut_are_saved_inside_the_output_folder_and_the_curves_load_again(comfy):
    given = {"curves": ["net", 0], "image": ["small", 0]}
    nodes = {
        "net": ("MCTBackbone", {"image": ["small", 0], "model": "dehaze-lite.safetensors", "frames": "auto"}),
        "keep": ("MCTSaveCurves", {**given, "filename_prefix": "curves/my grade", "global_look": False}),
        "lut": ("MCTSaveLUT", {**given, "filename_prefix": 'luts/a"\nb', "size": 17, "strength": 1}),
    }
    first, outputs = comfy.run_with(nodes)
    assert "levels of 255" in outputs["lut"]["text"][1] and outputs["lut"]["images"]
    assert outputs["lut"]["files"] == [{"filename": "a__b_00001_.cube", "subfolder": "luts", "type": "output"}]
    for node in ("lut", "keep"):
        (entry,) = outputs[node]["files"]
        (comfy.base / "output" / entry["subfolder"] / entry["filename"]).unlink()
    for _ in range(2):  # what is gone is saved again, and only once
        comfy.run_with(nodes)
        assert [len(list((comfy.base / "output" / folder).iterdir())) for folder in ("luts", "curves")] == [1, 1]
    name = "curves/my grade_00001_.curves.safetensors [output]"
    again, _ = comfy.run_with({"net": ("MCTLoadCurves", {"file": name, "start_frame": 0, "frame_count": 0})})
    assert torch.equal(again, first)


def test_an_absent_model_is_refused_with_where_to_put_it(comfy):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        comfy.run("absent.safetensors")
    assert "models/mct" in json.dumps(json.load(refusal.value)["node_errors"]["net"])
    assert (comfy.base / "models" / "mct").is_dir()


def test_a_saved_small_copy_gets_a_notice_even_from_the_cache(comfy):
    def net(image):
        return "MCTBackbone", {"image": [image, 0], "model": "dehaze-lite.safetensors", "frames": "auto"}

    inner = {"image": ["small", 0], "curves": ["first", 0], "strength": 1, "invert_mask": False}
    chain = {"first": net("small"), "inner": ("MCTCurveSlice", inner), "net": net("inner")}
    assert comfy.run_with(chain)[1].keys() == {"save"}
    _, outputs = comfy.run_with({**chain, "also": ("SaveImage", {"images": ["inner", 0], "filename_prefix": "small"})})
    assert "small and squashed" in outputs["inner"]["warnings"][0] and "slice" not in outputs


ON_A_CARD = """
import sys, torch
from comfy.cli_args import args
args.cpu, args.base_directory = True, sys.argv[1]
from comfy import model_management
import folder_paths
sys.path.append(sys.argv[2])
from mct_nodes.host import host
model_management.get_torch_device = lambda: torch.device("meta")
for free in (200e6, 8e9):
    loaded = []
    model_management.get_free_memory = lambda device: free
    model_management.load_models_gpu = lambda models, **_: loaded.extend(models)
    host.model("dehaze-lite.safetensors")
    print(len(loaded))
"""


def test_a_full_card_is_not_asked_for_room(comfy):
    """The card is a stand-in. Asking for room is what makes ComfyUI unload a sampler's weights."""
    command = [comfy_python(), "-c", ON_A_CARD, comfy.base, ROOT]
    done = subprocess.run(command, cwd=os.environ["COMFYUI_DIR"], capture_output=True, text=True)
    assert done.stdout.split()[-2:] == ["0", "1"], done.stderr

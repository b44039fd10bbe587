"""The graph in a real ComfyUI, through its HTTP API.

Set COMFYUI_DIR to an installation, and COMFYUI_PYTHON to its interpreter if that is not this one.
The server gets folders of its own, so the installation is left as it is.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import suppress

import pytest
import torch
from PIL import Image
from support import ROOT, SAMPLES, TASKS, psnr, read

import mct_nodes
from training import train

pytestmark = pytest.mark.skipif(not os.environ.get("COMFYUI_DIR"), reason="COMFYUI_DIR is not set")
PATIENCE = 240


class Server:
    def __init__(self, base, port):
        self.base, self.address = base, f"http://127.0.0.1:{port}"

    def fetch(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.address + route, data, timeout=60) as response:
            return response.read()

    def wait_for(self, route, alive=lambda: True):
        deadline = time.monotonic() + PATIENCE
        while alive() and time.monotonic() < deadline:
            with suppress(OSError):
                if answer := json.loads(self.fetch(route)):
                    return answer
            time.sleep(0.2)
        pytest.fail(f"No answer at {route}:\n{(self.base / 'log').read_text(errors='replace')}")

    def run(self, model, **slice_inputs):
        net = {"image": ["small", 0], "model": model, "frames": "auto"}
        return self.run_with({"net": ("MCTBackbone", net)}, **slice_inputs)

    def run_with(self, curve_nodes, **slice_inputs):
        """The curves are the first output of the node "net"."""
        slice_inputs = {"image": ["load", 0], "curves": ["net", 0], "strength": 1, "invert_mask": False, **slice_inputs}
        graph = {
            "load": ("LoadImage", {"image": "hazy.png"}),
            "small": ("MCTDownsample", {"image": ["load", 0], "size": 256}),
            **curve_nodes,
            "slice": ("MCTCurveSlice", slice_inputs),
            "save": ("SaveImage", {"images": ["slice", 0], "filename_prefix": "mct"}),
        }
        prompt = {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in graph.items()}
        ticket = json.loads(self.fetch("/prompt", {"prompt": prompt}))["prompt_id"]
        outcome = self.wait_for(f"/history/{ticket}")[ticket]
        assert outcome["status"]["status_str"] == "success", outcome["status"]
        saved = self.fetch("/view?" + urllib.parse.urlencode(outcome["outputs"]["save"]["images"][0]))
        return read(io.BytesIO(saved)), outcome["outputs"]


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    base = tmp_path_factory.mktemp("comfy")
    for folder in ("custom_nodes", "input", "user", "models/mct"):
        (base / folder).mkdir(parents=True)
    shutil.copytree(ROOT, base / "custom_nodes" / "ComfyUI-MCT", ignore=shutil.ignore_patterns(".*", "tests"))
    with Image.open(SAMPLES / "hazy.jpg") as photo:
        photo.resize((3840, 2160)).save(base / "input" / "hazy.png", compress_level=1)
    shutil.copy(SAMPLES / "dull.jpg", base / "input")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [os.environ.get("COMFYUI_PYTHON", sys.executable), "main.py", "--base-directory", str(base)]
    command += ["--listen", "127.0.0.1", "--port", str(port), "--database-url", "sqlite:///:memory:"]
    command += ["--disable-api-nodes", "--disable-auto-launch", *([] if torch.cuda.is_available() else ["--cpu"])]
    with (
        (base / "log").open("w") as log,
        subprocess.Popen(command, cwd=os.environ["COMFYUI_DIR"], stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(base, port)
            server.wait_for("/system_stats", lambda: process.poll() is None)
            yield server
        finally:
            process.kill()


def expected(comfy, task):
    return mct_nodes.load(task)(read(comfy.base / "input" / "hazy.png"))


def test_the_nodes_are_listed(comfy):
    nodes = {name: node for name, node in comfy.wait_for("/object_info").items() if node["category"] == "MCT"}
    assert nodes.keys() == {"MCTDownsample", "MCTBackbone", "MCTCurveSlice", "MCTStyleReference", "MCTFitCurves"}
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
    assert psnr(result, 1 - read(comfy.base / "input" / "hazy.png")) > 40 and outputs.keys() == {"save"}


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

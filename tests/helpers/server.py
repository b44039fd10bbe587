"""A real ComfyUI, with this pack installed from its registry archive.

Set COMFYUI_DIR to an installation, COMFYUI_PYTHON to its interpreter if that is not this one, and COMFYUI_OPTIONS to
any more of its options. The server gets folders of its own, so the installation is left as it is.
"""

import io
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pathspec
import pytest
import torch
from PIL import Image
from support import ROOT, SAMPLES, read

PATIENCE = 240


def comfy_python():
    return os.environ.get("COMFYUI_PYTHON", sys.executable)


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


def unpack_registry_archive(folder):
    """Zips the files that .comfyignore does not exclude, as the registry does, and unpacks them there."""
    excluded = pathspec.GitIgnoreSpec.from_lines(
        [".git", *(line for name in (".gitignore", ".comfyignore") for line in (ROOT / name).read_text().splitlines())]
    )
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        for top, folders, files in os.walk(ROOT):
            inside = Path(top).relative_to(ROOT)
            folders[:] = [name for name in folders if not excluded.match_file(f"{(inside / name).as_posix()}/")]
            for name in files:
                if not excluded.match_file(inside / name):
                    archive.write(ROOT / inside / name, inside / name)
        archive.extractall(folder)
    return folder


@contextmanager
def started(base):
    for folder in ("custom_nodes", "input", "user"):
        (base / folder).mkdir(parents=True)
    unpack_registry_archive(base / "custom_nodes" / "ComfyUI-MCT")
    with Image.open(SAMPLES / "hazy.jpg") as photo:
        photo.resize((3840, 2160)).save(base / "input" / "hazy.png", compress_level=1)
    shutil.copy(SAMPLES / "dull.jpg", base / "input")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [comfy_python(), "main.py", "--base-directory", str(base)]
    command += ["--listen", "127.0.0.1", "--port", str(port), "--database-url", "sqlite:///:memory:"]
    command += ["--disable-api-nodes", "--disable-auto-launch", *([] if torch.cuda.is_available() else ["--cpu"])]
    command += shlex.split(os.environ.get("COMFYUI_OPTIONS", ""))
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

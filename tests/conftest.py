import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from runs import crops, save, stand_in, warm_look
from server import started
from support import ROOT, load_pack
from teachers import small_dinov2

from training.models import pretrained
from training.teacher import dinov2

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("quick")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


class RootIsNoPackage:
    """pytest would import the root's __init__.py, and cannot when the folder's name has a hyphen."""

    def pytest_collect_directory(self, path: Path, parent):
        return pytest.Dir.from_parent(parent, path=path) if path == ROOT else None


def pytest_configure(config):
    config.pluginmanager.register(RootIsNoPackage())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def pack():
    return load_pack()


@pytest.fixture
def no_downloads(monkeypatch):
    monkeypatch.setattr(pretrained, "download", stand_in)
    monkeypatch.setattr(dinov2, "load", small_dinov2)


@pytest.fixture
def photos(tmp_path):
    for index, crop in enumerate(crops()[::3]):
        save(crop, tmp_path / "photos" / f"{index}.png")
    return tmp_path / "photos"


@pytest.fixture
def pairs(tmp_path):
    for index, crop in enumerate(crops()[::3]):
        save(crop, tmp_path / "pairs" / "input" / f"{index}.png")
        save(warm_look(crop), tmp_path / "pairs" / "target" / f"{index}.png")
    return tmp_path / "pairs"


@pytest.fixture
def domains(tmp_path):
    """B is warmer than A."""
    for index, crop in enumerate(crops()):
        for split in ("train", "test"):
            folder = tmp_path / "domains" / f"{split}{'AB'[index % 2]}"
            save(warm_look(crop) if index % 2 else crop, folder / f"{index}.png")
    return tmp_path / "domains"


@pytest.fixture(scope="session")
def comfy(tmp_path_factory):
    if not os.environ.get("COMFYUI_DIR"):
        pytest.skip("COMFYUI_DIR is not set")
    with started(tmp_path_factory.mktemp("comfy")) as server:
        yield server

import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import ROOT, load_pack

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

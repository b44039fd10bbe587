"""Each mode gives the same with --device, on a stand-in for a GPU that refuses tensors left on the CPU."""

import pytest
import torch
from stand_in_device import DEVICE, stand_in_device
from support import as_pillow, psnr, read, sample

import mct_nodes
from mct_nodes import cli

COMMANDS = [
    "dehaze --tint 0.5 --hold-black",
    "style --reference look.png --mask mask.png",
    "look.curves.safetensors",
    "fit --target edit.png --mask mask.png --paste",
    "fix-edit --original edit.png --mask mask.png --paste",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_mode_gives_the_same_on_a_device(tmp_path, monkeypatch, command):
    def grade_photo(*arguments, grade=cli._grade_photo):
        with torch.inference_mode(False), torch.no_grad(), stand_in_device() as traffic:  # it is set for each thread
            grade(*arguments)
        assert traffic.launches

    monkeypatch.chdir(tmp_path)
    image, look = sample("courtyard", 96), sample("wren", 96)
    mask = (torch.arange(96) < 40).float()[:, None].expand_as(image)
    for name, picture in {"in": image, "edit": image**1.1, "look": look, "mask": mask}.items():
        as_pillow(picture).save(f"{name}.png")
    mct_nodes.save_curves("look.curves.safetensors", mct_nodes.load("dehaze").predict(look))
    assert cli.main([*command.split(), "in.png", "-o", "cpu.png"]) == 0
    monkeypatch.setattr(cli, "_grade_photo", grade_photo)
    with stand_in_device():
        assert cli.main([*command.split(), "in.png", "-o", "device.png", "--device", str(DEVICE)]) == 0
    assert psnr(read("device.png"), read("cpu.png")) > 50

"""What the nodes tell the user, and the files that they list."""

import contextlib
import json
import os

import pytest
import torch
from support import ROOT, sample

from mct_nodes import Curves, save_curves
from mct_nodes.io.curves_index import find_curves
from mct_nodes.nodes.wiring import squashed_side


def prompt(**nodes):
    small = {"class_type": "MCTDownsample", "inputs": {"size": 256, "keep_shape": False}}
    linked = {key: {"class_type": kind, "inputs": {"image": [origin, 0]}} for key, (kind, origin) in nodes.items()}
    return {"small": small, "photo": {"class_type": "LoadImage", "inputs": {}}, **linked}


@pytest.mark.parametrize(
    ("nodes", "side"),
    [
        ({"slice": ("MCTCurveSlice", "small"), "end": ("SaveImage", "slice")}, 256),
        ({"a": ("Blur", "small"), "slice": ("MCTCurveSlice", "a"), "b": ("Blur", "slice"), "c": ("Save", "b")}, 256),
        ({"slice": ("MCTCurveSlice", "photo"), "end": ("SaveImage", "slice")}, None),
        ({"slice": ("MCTCurveSlice", "small"), "a": ("Blur", "slice"), "fit": ("MCTFitCurves", "a")}, None),
    ],
)
def test_a_small_copy_is_a_mistake_only_as_the_result(nodes, side):
    assert squashed_side(prompt(**nodes), "slice") == side


@pytest.mark.parametrize(("frames", "said"), [(1, "one picture gave 3 results"), (2, "not used"), (5, "repeat")])
def test_curves_for_another_number_of_frames_get_a_notice(pack, frames, said):
    out = pack.call("MCTCurveSlice", image=torch.rand(frames, 4, 4, 3), curves=Curves.join([Curves.identity()] * 3))
    assert said in out["ui"]["warnings"][0]


def test_an_unpainted_reference_mask_can_mean_the_whole_reference(pack):
    given = {"image": sample("wren"), "mask": torch.zeros(1, 64, 64)}
    with pytest.raises(pack.library.InputError, match="selects nothing"):
        pack.call("MCTStyleReference", **given)
    (style,) = pack.call("MCTStyleReference", **given, allow_empty_mask=True)
    (whole,) = pack.call("MCTStyleReference", image=given["image"])
    assert torch.equal(style.references[0].pictures, whole.references[0].pictures)


def test_curves_files_are_listed_by_content_and_an_unchanged_folder_is_not_read_again(tmp_path, monkeypatch):
    save_curves(renamed := tmp_path / "deep" / "look.curves (1).safetensors", Curves.identity())
    (tmp_path / "model.safetensors").write_bytes((ROOT / "pretrained" / "dehaze-lite.safetensors").read_bytes())
    (tmp_path / "broken.safetensors").write_text(json.dumps({}))
    for folder in (tmp_path, renamed.parent):
        os.utime(folder, (1e9, 1e9))
    assert find_curves(tmp_path) == [renamed]
    with monkeypatch.context() as patch:
        patch.delattr(os, "scandir")
        assert find_curves(tmp_path) == [renamed]
    moved = renamed.rename(tmp_path / "b.safetensors")
    assert find_curves(tmp_path) == [moved]


@contextlib.contextmanager
def float16_by_default():
    torch.set_default_dtype(torch.float16)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("left_on", [float16_by_default, lambda: torch.autocast("cpu")], ids=["float16", "autocast"])
def test_another_packs_precision_changes_nothing(pack, left_on, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, other = sample("hazy", 96), sample("wren", 96)
    clip, edit = image.repeat(3, 1, 1, 1), image**1.3

    def first(node, **given):
        out = pack.call(node, **given)
        return (out["result"] if isinstance(out, dict) else out)[0]

    def results():
        (style,) = pack.call("MCTStyleReference", image=other)
        curves = pack.predict(image, "style", style=style)
        given = {"image": image, "curves": curves, "source": image, "target": edit, "original": edit, "tint": 0.5}
        found = [pack.predict(clip), first("MCTCurveSlice", image=other, curves=curves)]
        for name, node in pack.module.NODE_CLASS_MAPPINGS.items():
            needed = node.INPUT_TYPES()["required"]
            fed = all(key in given or "default" in field[1] for key, field in needed.items())
            if fed and node.RETURN_TYPES[:1] in (("IMAGE",), ("MCT_CURVES",)) and name != "MCTLoadCurves":
                found.append(first(name, **{key: given[key] for key in needed.keys() & given}))
        return [getattr(each, "knots", each) for each in found]

    with left_on():
        found = results()
    torch.testing.assert_close(found, results(), atol=0, rtol=0)

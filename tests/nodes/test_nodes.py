"""The nodes, loaded as ComfyUI loads them, with the shipped weights."""

import inspect
import shutil

import pytest
import torch
from support import ROOT, TASKS, python, sample

import mct_nodes

each_task = pytest.mark.parametrize("task", TASKS)


def test_names_that_saved_workflows_rely_on(pack):
    inputs = {
        name: [key for group in node.INPUT_TYPES().values() for key in group]
        for name, node in pack.module.NODE_CLASS_MAPPINGS.items()
    }
    released = {
        "MCTDownsample": ["image", "size", "keep_shape"],
        "MCTBackbone": ["image", "model", "frames", "style", "keep_size"],
        "MCTCurveSlice": ["image", "curves", "strength", "invert_mask", "mask", "part"],
        "MCTStyleReference": ["image", "invert_mask", "weight", "mask", "style"],
        "MCTFitCurves": ["source", "target", "frames", "invert_mask", "locality", "mask"],
        "MCTPreviewCurves": ["curves", "frame", "image"],
        "MCTSaveCurves": ["curves", "filename_prefix", "global_look", "image"],
        "MCTLoadCurves": ["file", "start_frame", "frame_count"],
        "MCTSaveLUT": ["image", "curves", "filename_prefix", "size", "strength"],
    }
    assert {name: inputs[name][: len(keys)] for name, keys in released.items()} == released
    assert pack.module.NODE_DISPLAY_NAME_MAPPINGS.keys() == inputs.keys()


def test_every_input_has_a_tooltip_and_every_widget_a_default(pack):
    for node in pack.module.NODE_CLASS_MAPPINGS.values():
        parameters = inspect.signature(node.run).parameters
        for group, fields in node.INPUT_TYPES().items():
            for name, (kind, options) in fields.items():
                assert options["tooltip"]
                if isinstance(kind, list):
                    assert options["default"] in kind
                elif kind in ("INT", "FLOAT", "BOOLEAN"):
                    assert options["default"] == parameters[name].default
                if group == "optional":
                    assert parameters[name].default is not inspect.Parameter.empty


@each_task
def test_the_graph_equals_the_python_api(pack, task):
    image = sample("hazy", 600)
    torch.testing.assert_close(pack.graph(image, task), mct_nodes.load(task)(image), atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 300, 3), (300, 1, 4), (50, 1000, 3), (37, 53, 1)])
@pytest.mark.parametrize("keep_size", [False, True])
def test_any_shape_works(pack, shape, keep_size):
    image = torch.rand(1, *shape)
    (curves,) = pack.call("MCTBackbone", image=image, keep_size=keep_size)
    (result,) = pack.call("MCTCurveSlice", image=image, curves=curves)
    assert result.shape == (1, *shape[:2], max(shape[2], 3)) and result.isfinite().all()


def test_alpha_is_untouched_and_does_not_change_the_colours(pack):
    image = sample("hazy")
    alpha = torch.rand_like(image[..., :1])
    result = pack.graph(torch.cat([image, alpha], -1))
    assert torch.equal(result[..., 3:], alpha)
    torch.testing.assert_close(result[..., :3], pack.graph(image), atol=1e-5, rtol=0)


def test_locked_gives_one_global_grade(pack):
    clip = torch.cat([sample("hazy"), sample("hazy").flip(2)])
    assert pack.predict(clip, frames="locked").knots.shape[:3] == (1, 1, 1)
    result = pack.graph(clip, frames="locked")
    torch.testing.assert_close(result[0], result[1].flip(1))
    assert (result - clip).abs().mean() > 0.02


def test_an_empty_mask_changes_nothing_and_says_so(pack):
    image = sample("hazy")
    given = {"image": image, "curves": pack.predict(image), "mask": torch.zeros(1, 64, 64)}
    out = pack.call("MCTCurveSlice", **given)
    assert torch.equal(out["result"][0], image) and "mask is empty" in out["ui"]["text"][0]
    (everywhere,) = pack.call("MCTCurveSlice", **given, invert_mask=True)
    torch.testing.assert_close(everywhere, pack.graph(image))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"style": object()}, "dehaze-lite takes no reference: disconnect"),
        ({"model": "../README.md"}, "There is no model"),
        ({"frames": "all"}, "auto, separate, locked"),
        ({"keep_size": True, "image": torch.zeros(1).expand(1, 2160, 3840, 3)}, "Put Downsample first"),
        ({"keep_size": True, "image": torch.zeros(1).expand(1, 1, 3_000_000, 3)}, "Put Downsample first"),
    ],
)
def test_backbone_errors_say_what_to_do(pack, given, message):
    with pytest.raises(pack.library.InputError, match=message):
        pack.call("MCTBackbone", **{"image": torch.rand(1, 8, 8, 3), **given})


def test_progress_ticks_for_each_chunk_and_can_cancel(pack, monkeypatch):
    ticks = []

    def tick(done, total):
        ticks.append((done, total))
        if done == 2:
            raise InterruptedError

    monkeypatch.setattr(pack.library.utils.batching, "CHUNK_VALUES", 1)
    monkeypatch.setattr(pack.library.host.host, "progress", lambda: tick)
    curves = pack.library.Curves.identity()
    for node, given in (("MCTDownsample", {}), ("MCTBackbone", {}), ("MCTCurveSlice", {"curves": curves})):
        ticks.clear()
        with pytest.raises(InterruptedError):
            pack.call(node, image=torch.rand(5, 8, 8, 3), **given)
        assert ticks == [(0, 5), (1, 5), (2, 5)]


def test_retraining_under_one_name_takes_effect(pack, monkeypatch, tmp_path):
    monkeypatch.setattr(pack.library.io.weights, "PRETRAINED", tmp_path)
    changed = pack.module.NODE_CLASS_MAPPINGS["MCTBackbone"].IS_CHANGED
    seen = []
    for task in TASKS:
        shutil.copy(ROOT / "pretrained" / f"{task}-lite.safetensors", tmp_path / "mine-lite.safetensors")
        seen.append((changed(model="mine-lite.safetensors", image=None), pack.predict(sample("hazy"), "mine").knots))
    assert seen[0][0] != seen[1][0] and not torch.equal(seen[0][1], seen[1][1])


RUN_GRAPH = """
import pathlib, sys
from support import load_pack, sample
for name in {blocked}:
    sys.modules[name] = None
pack = load_pack(pathlib.Path.cwd())
assert not sys.modules.get("numba") and not sys.modules.get("triton")
assert (pack.graph(sample("hazy")) - sample("hazy")).abs().mean() > 0.02
(style,) = pack.call("MCTStyleReference", image=sample("dull"))
pack.call("MCTFitCurves", source=sample("hazy"), target=pack.graph(sample("hazy"), "style", style=style))
"""


def test_the_nodes_need_only_what_comfyui_has():
    blocked = ["numba", "triton", "pyvips", "tqdm", "huggingface_hub", "mct_nodes", "training"]
    assert "portable" in python("-c", RUN_GRAPH.format(blocked=blocked)).stderr


def test_numbas_cache_survives_a_moved_folder(tmp_path):
    first, second = tmp_path / "ComfyUI-MCT v1.0", tmp_path / "renommé"
    for folder in ("mct_nodes", "pretrained"):
        shutil.copytree(ROOT / folder, first / folder)
    for file in ("__init__.py", "nodes.py"):
        shutil.copy(ROOT / file, first)
    code = RUN_GRAPH.format(blocked=[])
    assert "portable" not in python("-c", code, cwd=first).stderr
    assert "data saved" not in python("-c", code, cwd=first, NUMBA_DEBUG_CACHE="1").stdout
    assert "portable" not in python("-c", code, cwd=first.rename(second)).stderr

"""Curves as files, LUTs and pictures."""

import PyOpenColorIO as ocio
import pytest
import torch
from support import LEVEL, as_pillow, psnr, read, sample

import mct_nodes
from mct_nodes import Curves, InputError, cli, fit_lut, global_look, load_curves, save_curves, slice_curves
from mct_nodes.io.container import save_tensors


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "output"


def random_curves(frames=5, **options):
    return Curves(torch.rand(frames, 3, 4, 3, 5, 3) / 3, **options)


def through_opencolorio(path, image):
    transform = ocio.FileTransform(str(path), interpolation=ocio.INTERP_LINEAR)
    pixels = image.numpy().copy()
    ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor().applyRGB(pixels)
    return torch.from_numpy(pixels)


def test_a_file_keeps_everything_and_loads_in_pieces(tmp_path):
    curves = random_curves(guide=torch.rand(5, 3, 4), tanh=True, fitted_to=(30, 40))
    save_curves(path := tmp_path / "a.safetensors", curves)
    piece = load_curves(path, 3, 10)
    assert torch.equal(piece.knots, curves.knots[3:]) and torch.equal(piece.guide, curves.guide[3:])
    assert piece.tanh and piece.fitted_to == (30, 40) and len(load_curves(path)) == 5
    with pytest.raises(InputError, match=r"a\.safetensors.*frames 0 to 4"):
        load_curves(path, 5)
    save_curves(path, curves[:1])
    assert torch.equal(load_curves(path, 80).knots, curves.knots[:1])


@pytest.mark.parametrize(
    ("kind", "tensors", "cause"),
    [
        ("weights", {"knots": random_curves().knots}, "where a curves file is needed"),
        ("curves", {"knots": torch.rand(2, 3)}, "Knots must be"),
        ("curves", {"other": torch.rand(2)}, "damaged"),
        ("curves", {"knots": random_curves().knots * torch.nan}, "NaN"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, kind, tensors, cause):
    save_tensors(path := tmp_path / "odd.safetensors", kind, tensors, {"tanh": False, "fitted_to": None})
    with pytest.raises(InputError, match=rf"odd\.safetensors.*{cause}"):
        load_curves(path)


def test_the_nodes_save_a_proxys_grade_and_apply_it_later(pack, output):
    curves = random_curves()
    for _ in range(2):
        said = pack.call("MCTSaveCurves", curves=curves)["ui"]["text"]
    assert said == ["Saved MCT_00002_.curves.safetensors."]
    (loaded,) = pack.call("MCTLoadCurves", start_frame=1, frame_count=2)
    assert torch.equal(loaded.knots, curves.knots[1:3])
    with pytest.raises(pack.library.InputError, match="no curves file"):
        pack.call("MCTLoadCurves", file="../elsewhere.curves.safetensors [output]")


@pytest.mark.parametrize("prefix", ["../up", "a/../../up", "..\\up", "/root", "C:evil"])
def test_a_prefix_cannot_leave_the_output_folder(pack, output, prefix):
    with pytest.raises(pack.library.InputError, match="inside the output folder"):
        pack.call("MCTSaveCurves", curves=random_curves(), filename_prefix=prefix)
    assert not list(output.parent.rglob("*.safetensors"))


@pytest.mark.parametrize("prefix", ['a"\nLUT_3D_SIZE 2', "été/", "", " . ", "back\\slash"])
def test_any_other_prefix_gives_a_lut_that_opens(pack, output, prefix):
    image = sample("dull")
    pack.call("MCTSaveLUT", image=image, curves=Curves.identity(), filename_prefix=prefix, size=5)
    (path,) = output.rglob("*.cube")
    torch.testing.assert_close(through_opencolorio(path, image), image, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("task", "strength"), [("dehaze", 1), ("summer2autumn", 0.6)])
def test_opencolorio_reads_the_lut_and_it_is_as_near_as_it_says(pack, output, task, strength):
    image = sample("hazy", 600)
    curves = mct_nodes.load(task).predict(image)
    out = pack.call("MCTSaveLUT", image=image, curves=curves, strength=strength)
    lut, real = fit_lut(curves, image, strength=strength), slice_curves(image, curves, strength)
    theirs = through_opencolorio(output / "luts" / "MCT_00001_.cube", image)
    torch.testing.assert_close(theirs, lut(image), atol=1e-4, rtol=0)
    assert (theirs - real).abs().mean() / LEVEL == pytest.approx(lut.mean_error, rel=0.05)
    assert psnr(theirs, real) > psnr(slice_curves(image, curves.averaged(), strength), real)
    assert out["ui"]["text"][1] == lut.verdict and out["result"][0].shape[3] == 3


def test_global_curves_fit_a_lut_exactly():
    curves, image = Curves(torch.rand(1, 1, 1, 3, 5, 3) / 3), torch.rand(1, 50, 50, 3)
    torch.testing.assert_close(fit_lut(curves, image)(image), slice_curves(image, curves), atol=1e-5, rtol=0)


def test_a_global_look_goes_on_a_whole_folder(pack, output, capsys):
    image = sample("pines")
    warm = mct_nodes.fit_curves(image, image ** torch.tensor([0.7, 1, 1.3])).curves
    pack.call("MCTSaveCurves", curves=warm, image=image, global_look=True)
    (look,) = output.rglob("*.safetensors")
    (folder := output / "photos").mkdir()
    for name in ("wren", "portrait"):
        as_pillow(sample(name)).save(folder / f"{name}.png")
    assert cli.main([str(look), str(folder), "-o", "done"]) == 0 and not capsys.readouterr().err
    for name in ("wren", "portrait"):
        assert psnr(read(f"done/{name}.png"), sample(name) ** torch.tensor([0.7, 1, 1.3])) > 35
    save_curves(look, random_curves())
    assert cli.main([str(look), str(folder), "-o", "again"]) == 2 and "global_look" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(1, 1, 1, 3), (3, 9, 400, 4), (1, 400, 9, 1)])
def test_any_picture_gives_a_look_a_lut_and_a_preview(pack, output, shape):
    image, curves = torch.rand(shape).half(), random_curves(2, guide=torch.rand(2, 3, 4), tanh=True)
    assert global_look(curves, image).knots.isfinite().all()
    (drawing,) = pack.call("MCTPreviewCurves", curves=curves, image=image, frame=7)
    assert (
        drawing.isfinite().all() and pack.call("MCTSaveLUT", image=image, curves=curves)["result"][0].isfinite().all()
    )


def test_the_preview_shows_where_the_picture_changes(pack):
    knots = Curves.identity().knots.repeat(1, 1, 4, 1, 1, 1)
    knots[:, :, 3] *= 0.5
    (drawing,) = pack.call("MCTPreviewCurves", curves=Curves(knots))
    row = drawing[0, 200, -396:-12].mean(1)
    assert row[:240].max() < 0.12 and row[-10:].min() > 0.6

"""The templates and blueprints as a new user meets them, in a real ComfyUI and headless Chromium.

Needs `chromium` on the PATH, or CHROMIUM set to the program. With --basetemp, the screenshots are easy to find.
"""

import io
import os
import shutil
import subprocess
import urllib.parse

import numpy as np
import pytest
import torch
from playwright.sync_api import expect, sync_playwright
from server import PATIENCE, comfy_python
from support import ROOT, as_pillow, coordinates, psnr, read, sample

import mct_nodes

TEMPLATES = sorted(path.stem for path in (ROOT / "example_workflows").glob("*.json"))
BLUEPRINTS = sorted(path.stem for path in (ROOT / "subgraphs").glob("*.json"))
THUMBNAIL_SIDE = 400
ENCODE = """
import sys, av, numpy
with av.open(sys.argv[2], "w") as clip:
    stream, frames = clip.add_stream("h264", 12, options={"crf": "12"}), numpy.load(sys.argv[1])
    stream.height, stream.width = frames.shape[1:3]
    for frame in frames:
        clip.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
    clip.mux(stream.encode())
"""


def graded(task, image, **options):
    return mct_nodes.load(task)(image, **options)


def job(template):
    """What to upload, in the order of the template's loaders, and what should come out."""
    hazy, dull, wren, pines, look = (sample(name, 800) for name in ("hazy", "dull", "wren", "pines", "courtyard"))
    down, across = coordinates(pines)
    patch = (((down - 0.5) ** 2 + (1.7 * (across - 0.17)) ** 2) < 0.06).float()[None]
    masked = torch.cat([pines, 1 - patch], 3)
    match template:
        case "Dehaze":
            return [hazy], graded("dehaze", hazy)
        case "Retouch":
            return [dull], graded("retouch", dull)
        case "Day to dusk":
            return [wren], graded("day2dusk", wren)
        case "Match style" | "Match Style":
            return [wren, look], graded("style", wren, style=mct_nodes.style_reference(look))
        case "Masked edit":
            return [masked], graded("summer2autumn", pines, mask=patch[..., 0])
        case "Inpaint seam":
            inpainted = torch.lerp(pines, pines.flip(1), patch)
            return [masked, inpainted * torch.tensor([0.9, 0.8, 0.7]) + 0.08], inpainted
        case "Small edit to full size":
            relit = pines ** (torch.tensor([0.6, 0.85, 1.4]) * (1.3 - 0.6 * across))
            return [pines, mct_nodes.downsample(relit, keep_shape=True)], relit
        case "Chained models":
            return [hazy], graded("summer2autumn", graded("retouch", graded("dehaze", hazy)))
        case "Drifting video":
            pan = torch.cat([pines[:, 100:372, 4 * frame : 4 * frame + 480] for frame in range(24)])
            return [pan * (1 - torch.linspace(0, 1, 24).view(-1, 1, 1, 1) * torch.tensor([0, 0.1, 0.25]))], None


def as_file(pictures, path):
    if len(pictures) == 1:
        as_pillow(pictures).save(path := path.with_suffix(".png"))
    else:
        np.save(path.with_suffix(".npy"), (pictures * 255).round().byte().numpy())
        subprocess.run(
            [comfy_python(), "-c", ENCODE, path.with_suffix(".npy"), path := path.with_suffix(".mp4")], check=True
        )
    return path


@pytest.fixture(scope="module")
def page(comfy):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("Chromium was not found")
    comfy.fetch("/settings", {"Comfy.TutorialCompleted": True})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(PATIENCE * 250)
        page.route(lambda url: not url.startswith(comfy.address), lambda route: route.abort())
        page.goto(comfy.address)
        page.wait_for_function("window.app?.extensionManager?.workflow?.activeWorkflow")
        yield page
        browser.close()


def command(page, name):
    page.evaluate("name => { app.extensionManager.command.execute(name) }", name)


def upload_and_run(page, comfy, name, folder, strength=1.0):
    uploads, expected = job(name)
    loaders = page.evaluate("app.graph.nodes.filter(node => node.type.startsWith('Load')).map(node => node.id)")
    for loader, pictures in zip(loaders, uploads, strict=True):
        path = as_file(pictures, folder / f"{name} {loader}")
        with page.expect_file_chooser() as chooser:
            page.evaluate(
                "id => { app.graph.getNodeById(id).widgets.find(w => w.name == 'upload').callback() }", loader
            )
        chooser.value.set_files(path)
        page.wait_for_function(
            "([id, name]) => app.graph.getNodeById(id).widgets[0].value == name", arg=[loader, path.name]
        )

    with page.expect_response(
        lambda response: response.url.endswith("/prompt") and response.request.method == "POST"
    ) as queued:
        command(page, "Comfy.QueuePrompt")
    assert queued.value.ok, queued.value.text()
    ticket = queued.value.json()["prompt_id"]
    outcome = comfy.wait_for(f"/history/{ticket}")[ticket]
    assert outcome["status"]["status_str"] == "success", outcome["status"]

    saver = page.evaluate("app.graph.nodes.find(node => node.type.startsWith('Save')).id")
    page.wait_for_function(
        """id => {
            app.canvas.draw(true, true)
            const node = app.graph.getNodeById(id)
            return node.imgs?.[0]?.naturalWidth || node.videoContainer?.querySelector("video")?.videoWidth
        }""",
        arg=saver,
    )
    command(page, "Comfy.Canvas.FitView")
    page.wait_for_timeout(1000)
    page.screenshot(path=folder / "screenshot.png")
    if expected is None:
        assert any(output.get("text") == ["24 frames, 1 shot."] for output in outcome["outputs"].values())
    else:
        saved = comfy.fetch("/view?" + urllib.parse.urlencode(outcome["outputs"][str(saver)]["images"][0]))
        assert psnr(read(io.BytesIO(saved)), torch.lerp(uploads[0][..., :3], expected, strength)) > 33


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_opens_takes_uploads_runs_and_shows_its_picture(page, comfy, template, tmp_path):
    command(page, "Comfy.BrowseTemplates")
    page.get_by_role("dialog").get_by_text("ComfyUI-MCT").first.click()
    card = page.get_by_test_id(f"template-workflow-{template}")
    card.scroll_into_view_if_needed()
    expect(card.locator("img").first).to_have_js_property("naturalWidth", THUMBNAIL_SIDE, timeout=PATIENCE * 100)
    card.locator("img").first.click(force=True)
    page.wait_for_function("title => app.graph.nodes.some(node => node.title == title)", arg=template)
    assert (
        page.evaluate("app.graph.nodes.map(node => node.type).filter(type => !LiteGraph.registered_node_types[type])")
        == []
    )
    upload_and_run(page, comfy, template, tmp_path)


@pytest.mark.parametrize("blueprint", BLUEPRINTS)
def test_a_blueprint_works_as_one_block(page, comfy, blueprint, tmp_path):
    if comfy.wait_for("/system_stats")["system"]["comfyui_version"].startswith("0.3."):
        pytest.skip("this ComfyUI does not load a pack's blueprints")
    command(page, "Comfy.NewBlankWorkflow")
    page.wait_for_function("app.graph.nodes.length == 0")
    command(page, "Workspace.SearchBox.Toggle")
    page.get_by_role("dialog").locator("input").first.fill(blueprint)
    page.get_by_role("dialog").get_by_text(blueprint, exact=True).first.click()
    page.mouse.click(800, 500)
    page.wait_for_function("app.graph.nodes.length == 1")
    page.evaluate(
        """() => {
            const [block] = app.graph.nodes
            const add = (type, x, y) => {
                const node = LiteGraph.createNode(type)
                app.graph.add(node)
                node.pos = [block.pos[0] + x, block.pos[1] + y]
                return node
            }
            block.inputs.forEach((input, slot) => {
                if (input.type == "IMAGE") add("LoadImage", -400, 400 * slot).connect(0, block, slot)
            })
            block.connect(0, add("SaveImage", 400, 0), 0)
            block.widgets.find(widget => widget.name == "strength").value = 0.5
            app.canvas.deselectAll()
        }"""
    )
    upload_and_run(page, comfy, blueprint, tmp_path, strength=0.5)
    assert not page.evaluate("app.graph.nodes[0].widgets.some(widget => widget.computedDisabled)")

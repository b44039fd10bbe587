"""The pack as a new user meets it, in a real ComfyUI and headless Chromium.

Needs `chromium` on the PATH, or CHROMIUM set to the program. With --basetemp, the screenshots are easy to find.
"""

import datetime
import importlib
import json
import os
import shutil

import pytest
import torch
from browser import User
from playwright.sync_api import expect, sync_playwright
from support import ROOT, psnr, sample

import mct_nodes

TEMPLATES = sorted(path.stem for path in (ROOT / "example_workflows").glob("*.json"))
BLUEPRINTS = {path.stem.partition(" (")[0]: path.stem for path in sorted((ROOT / "subgraphs").glob("*.json"))}
JOBS = [importlib.import_module(path.stem).job for path in sorted((ROOT / "tests" / "helpers").glob("jobs_*.py"))]
THUMBNAIL_SIDE = 400
STRENGTH = 0.7
SEARCHES = {
    "dehaze": "Dehaze",
    "fog": "Dehaze",
    "retouch": "Retouch",
    "exposure": "Exposure",
    "white balance": "White Balance",
    "dusk": "Dusk",
    "sunset": "Day to Dusk",
    "color match": "Match Style",
    "color drift": "rift",
    "harmonize": "Harmonize",
}
# Sets the strength of the last node that has one, and says whether there was one.
SET_STRENGTH = """value => {
    const node = app.graph.nodes.findLast(node => widget(node, "strength"))
    if (node) set(node, "strength", value)
    return Boolean(node)
}"""
CHANGE_EVERYTHING = """() => {
    for (const node of app.graph.nodes.filter(node => node.subgraph || node.type.startsWith("MCT")))
        for (const { name, type, value, options } of node.widgets ?? []) {
            if (type == "toggle") set(node, name, !value)
            if (type == "number") set(node, name, value == options.min ? options.max : options.min)
            if (type == "combo") set(node, name, options.values.find(other => other != value))
        }
}"""
WIRE_BLOCK = """uploads => {
    const [block] = app.graph.nodes, [x, y] = block.pos
    let count = 0, last
    block.inputs.forEach((input, slot) => {
        const loader = { IMAGE: "LoadImage", VIDEO: "LoadVideo" }[input.type]
        const optional = input.shape == 7 // a hollow circle
        if (loader && count < uploads) (last = add(loader, x - 400, y + 400 * count++)).connect(0, block, slot)
        if (input.type == "MASK" && !optional) last.connect(1, block, slot)
    })
    block.connect(0, add(block.outputs[0].type == "VIDEO" ? "SaveVideo" : "SaveImage", x + 400, y), 0)
    app.canvas.deselectAll()
}"""


@pytest.fixture(scope="module")
def opened(comfy):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("Chromium was not found")
    comfy.fetch(
        "/settings",
        {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "LiteGraph.Canvas.MaximumFps": 10},
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield User(browser.new_page(viewport={"width": 1600, "height": 900}, reduced_motion="reduce"), comfy)
        browser.close()


@pytest.fixture
def user(opened, tmp_path):
    yield opened
    opened.page.screenshot(path=tmp_path / "end.png")
    opened.page.keyboard.press("Escape")
    errors, opened.errors[:] = [error for error in opened.errors if "ComfyUI-MCT" in error], []
    assert not errors


@pytest.fixture
def recent(comfy):
    if comfy.wait_for("/system_stats")["system"]["comfyui_version"].startswith("0.3."):
        pytest.skip("this ComfyUI has neither a pack's blueprints nor the side panel")


def template(name):
    return json.loads((ROOT / "example_workflows" / f"{name}.json").read_text(encoding="utf-8"))


def job_for(name):
    """A block has the job of the template of its name, unless there is one for "NAME block"."""
    return next(filter(None, (job(each) for each in (name, name.removesuffix(" block")) for job in JOBS)))


def add_block(user, name, uploads=1):
    user.blank()
    user.search(name).filter(has_text=BLUEPRINTS[name]).first.click()
    user.page.wait_for_function("app.graph.nodes.length == 1")
    expect(user.page.get_by_role("dialog")).to_have_count(0)
    user.page.mouse.click(800, 500)
    user.page.wait_for_function("!app.graph.nodes[0].flags.ghost")
    user.page.evaluate(WIRE_BLOCK, uploads)


def check_runs_and_keeps_its_settings(user, folder, uploads, expected):
    user.upload_all(uploads, folder / folder.name)
    result = user.result()
    user.screenshot(folder / "screenshot.png")
    assert user.page.locator(".mct-notice :is(.warning, .error)").all_inner_texts() == []
    assert expected is None or psnr(result, expected) > 33

    if user.page.evaluate(SET_STRENGTH, STRENGTH):
        full, result = result, user.result()
        assert not torch.equal(full, result)
    settings = user.settings()
    user.save_and_reopen(folder.name)
    assert user.settings() == settings and torch.equal(user.result(), result)

    user.page.evaluate(CHANGE_EVERYTHING)
    changed = user.settings()
    user.page.evaluate("set(find('Save'), 'filename_prefix', 'undone')")
    user.command("Comfy.Undo")
    user.page.wait_for_function("widget(find('Save'), 'filename_prefix').value != 'undone'")
    assert user.settings() == changed != settings


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_runs_and_keeps_its_settings(user, name, tmp_path):
    thumbnail = user.template_card(name)
    expect(thumbnail).to_have_js_property("naturalWidth", THUMBNAIL_SIDE)
    thumbnail.click(force=True)
    user.page.wait_for_function("title => app.graph.nodes.some(node => node.title == title)", arg=name)
    assert user.page.evaluate("app.graph.nodes.every(node => LiteGraph.registered_node_types[node.type])")
    check_runs_and_keeps_its_settings(user, tmp_path, *job_for(name))


@pytest.mark.parametrize("name", BLUEPRINTS)
def test_a_blueprint_runs_as_one_block_and_keeps_its_settings(recent, user, name, tmp_path):
    uploads, expected = job_for(f"{name} block")
    add_block(user, name, len(uploads))
    user.page.evaluate("app.graph.nodes[0].onMouseEnter()")
    assert user.page.evaluate("app.graph.nodes[0].widgets.every(w => w.tooltip && !w.computedDisabled)")
    check_runs_and_keeps_its_settings(user, tmp_path, uploads, expected)


def test_a_search_for_a_job_finds_its_block(recent, user):
    user.blank()
    for words, block in SEARCHES.items():
        results = user.search(words)
        expect(results.first).to_contain_text(block)
        user.page.keyboard.press("Escape")
        expect(results).to_have_count(0)


def test_a_notice_is_shown_whole_and_goes_when_it_is_put_right(user, tmp_path):
    user.load(template("Masked edit"))
    user.upload_all([sample("pines")], tmp_path / "unpainted")
    height = user.page.evaluate("find('MCTCurveSlice').size[1]")
    for _ in range(2):  # the second time from ComfyUI's cache
        user.page.evaluate("set(find('MCTCurveSlice'), 'invert_mask', false)")
        user.run()
        notice = user.notice("The mask is empty")
        user.screenshot(tmp_path / "notice.png")
        user.page.evaluate("set(find('MCTCurveSlice'), 'invert_mask', true)")
        user.run()
        expect(notice).to_have_count(0)
        assert user.page.evaluate("find('MCTCurveSlice').size[1]") == height


def test_an_error_is_shown_on_its_node_until_it_is_put_right(user, tmp_path):
    user.load(template("Dehaze"))
    user.upload_all([sample("hazy")], tmp_path / "hazy")
    user.page.evaluate("set(find('MCTBackbone'), 'model', 'style-lite.safetensors')")
    user.run("error")
    error = user.notice("connect Style Reference")
    user.screenshot(tmp_path / "error.png")
    user.page.keyboard.press("Escape")
    user.page.evaluate("set(find('MCTBackbone'), 'model', 'dehaze-lite.safetensors')")
    user.run()
    expect(error).to_have_count(0)


def test_a_workflow_with_an_absent_model_says_where_to_put_it(user):
    user.load(json.loads(json.dumps(template("Dehaze")).replace("dehaze-lite", "absent-lite")))
    error = user.notice("models/mct")
    user.page.evaluate("set(find('MCTBackbone'), 'model', 'dehaze-lite.safetensors')")
    expect(error).to_have_count(0)


def test_a_block_shows_the_notices_of_its_nodes(recent, user, tmp_path):
    add_block(user, "Dehaze")
    user.upload_all([sample("hazy")], tmp_path / "opaque")
    user.page.evaluate(
        "find('LoadImage').connect(1, app.graph.nodes[0], 1) && set(app.graph.nodes[0], 'strength', 0.7)"
    )
    user.run()
    user.notice("The mask is empty")
    user.screenshot(tmp_path / "notice.png")
    settings = user.settings()
    user.save_and_reopen("with a notice")
    assert user.settings() == settings
    user.page.evaluate("app.graph.nodes[0].disconnectInput(1)")
    user.run()
    expect(user.page.locator(".mct-notice:visible")).to_have_count(0)


def test_a_block_saved_by_release_0_4_keeps_its_strength(recent, user):
    workflow = json.loads((ROOT / "subgraphs" / f"{BLUEPRINTS['Dehaze']}.json").read_text(encoding="utf-8"))
    quarantined = {
        "originalEntry": ["-1", "strength"],
        "reason": "missingSourceNode",
        "hostValue": 1,
        "attemptedAtVersion": 1,
    }
    for properties in ({"proxyWidgets": [["-1", "strength"]]}, {"proxyWidgetErrorQuarantine": [quarantined]}):
        workflow["nodes"][0] |= {"properties": properties}
        user.load(workflow)
        user.page.evaluate("set(app.graph.nodes[0], 'strength', 0.7)")
        user.load(user.page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))"))
        assert user.page.evaluate("widget(app.graph.nodes[0], 'strength').value") == 0.7


def test_uploaded_curves_are_saved_as_a_lut_under_todays_date(user, tmp_path):
    mct_nodes.save_curves(path := tmp_path / "look.curves (1).safetensors", mct_nodes.Curves.identity())
    user.blank()
    curves = user.page.evaluate(
        """() => {
            const curves = add("MCTLoadCurves", 0, 0), photo = add("LoadImage", 0, 300), lut = add("MCTSaveLUT", 400, 0)
            photo.connect(0, lut, 0), curves.connect(0, lut, 1)
            set(photo, "image", "dull.jpg"), set(lut, "filename_prefix", "%date:yyyy-MM-dd%_%width%")
            return curves.id
        }"""
    )
    user.upload(curves, path)
    (entry,) = (entry for output in user.run().values() for entry in output.get("files", []))
    assert entry["filename"] == f"{datetime.date.today()}_{sample('dull', 9999).shape[2]}_00001_.cube"
    user.notice("levels of 255")


@pytest.mark.parametrize("path", sorted((ROOT / "web" / "docs").glob("*.md")), ids=lambda path: path.stem)
def test_a_help_page_fits_its_panel(recent, user, path, tmp_path):
    user.command("Comfy.Canvas.ResetView")
    user.page.evaluate("type => { app.canvas.selectItems([add(type, 300, 300)]) }", path.stem)
    user.page.get_by_test_id("info-button").dispatch_event("click")
    page = user.page.locator(".markdown-content")
    expect(page.locator("h1")).to_have_text(path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# "))
    assert page.evaluate("page => page.scrollWidth <= page.clientWidth")
    for part, start in enumerate(range(0, page.evaluate("page => page.scrollHeight") - 100, 650)):
        page.evaluate("(page, top) => page.closest('[class*=overflow-y-auto]').scrollTo(0, top)", start)
        user.page.screenshot(path=tmp_path / f"{path.stem} {part}.png")

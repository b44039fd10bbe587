"""Works ComfyUI's page in headless Chromium, as a user would."""

import io
import urllib.parse

import av
import numpy as np
import torch
from playwright.sync_api import expect
from server import PATIENCE
from support import as_pillow, read

HELPERS = """() => {
    window.find = start => app.graph.nodes.find(node => node.type.startsWith(start))
    window.widget = (node, name) => node.widgets?.find(widget => widget.name == name)
    window.set = (node, name, value) => {
        widget(node, name).value = value
        widget(node, name).callback?.(value)
        app.extensionManager.workflow.activeWorkflow.changeTracker.checkState()
    }
    window.add = (type, x, y) => {
        const node = LiteGraph.createNode(type)
        app.graph.add(node)
        node.pos = [x, y]
        return node
    }
}"""


def as_file(pictures, path):
    if len(pictures) == 1:
        as_pillow(pictures.clamp(0, 1)).save(path := path.with_suffix(".png"))
    else:
        with av.open(path := path.with_suffix(".mp4"), "w") as clip:
            stream = clip.add_stream("h264", 12, options={"crf": "12"})
            stream.height, stream.width = pictures.shape[1:3]
            for frame in (pictures.clamp(0, 1) * 255).round().byte().contiguous().numpy():
                clip.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            clip.mux(stream.encode())
    return path


class User:
    """In the scripts that `page` evaluates, `find`, `widget`, `set` and `add` are those of HELPERS."""

    def __init__(self, page, server):
        self.page, self.server, self.errors = page, server, []
        page.set_default_timeout(PATIENCE * 500)
        expect.set_options(timeout=PATIENCE * 400)
        page.route(lambda url: not url.startswith(server.address), lambda route: route.abort())
        page.on("pageerror", lambda error: self.errors.append(error.stack or ""))
        page.goto(server.address)
        page.wait_for_function("window.app?.extensionManager?.workflow?.activeWorkflow")
        page.evaluate(HELPERS)

    def command(self, name):
        self.page.evaluate("name => { app.extensionManager.command.execute(name) }", name)

    def blank(self):
        self.command("Comfy.NewBlankWorkflow")
        self.page.wait_for_function("app.graph.nodes.length == 0")

    def template_card(self, name):
        self.command("Comfy.BrowseTemplates")
        self.page.get_by_role("dialog").get_by_text("ComfyUI-MCT").first.click()
        card = self.page.get_by_test_id(f"template-workflow-{name}")
        card.scroll_into_view_if_needed()
        return card.locator("img").first

    def load(self, workflow):
        self.page.evaluate("async workflow => { await app.loadGraphData(workflow) }", workflow)

    def search(self, words):
        """The results, best first."""
        self.command("Workspace.SearchBox.Toggle")
        self.page.get_by_role("dialog").locator("input").first.fill(words)
        return self.page.get_by_role("dialog").get_by_role("option")

    def upload(self, node, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.evaluate("id => { widget(app.graph.getNodeById(id), 'upload').callback() }", node)
        with self.page.expect_response(lambda r: "/upload/" in r.url):  # the widget shows the name before that
            chooser.value.set_files(path)
        chosen = "([id, name]) => app.graph.getNodeById(id).widgets[0].value?.includes(name)"
        self.page.wait_for_function(chosen, arg=[node, path.name])

    def upload_all(self, uploads, stem):
        loaders = self.page.evaluate("app.graph.nodes.filter(n => n.type.startsWith('Load')).map(n => n.id)")
        for loader, pictures in zip(loaders, uploads, strict=True):
            self.upload(loader, as_file(pictures, stem.with_name(f"{stem.name} {loader}")))

    def run(self, status="success"):
        """The outputs of each node."""
        with self.page.expect_response(lambda r: r.url.endswith("/prompt") and r.request.method == "POST") as queued:
            self.command("Comfy.QueuePrompt")
        assert queued.value.ok, queued.value.text()
        ticket = queued.value.json()["prompt_id"]
        outcome = self.server.wait_for(f"/history/{ticket}")[ticket]
        assert outcome["status"]["status_str"] == status, outcome["status"]
        return outcome["outputs"]

    def result(self):
        """Runs, waits until the saving node shows its file, and gives the picture or frames."""
        saver = self.page.evaluate("find('Save').id")
        entry = self.run()[str(saver)]["images"][0]
        self.command("Comfy.Canvas.FitView")  # a node off the screen does not load its picture
        self.page.wait_for_function(
            """() => {
                app.canvas.draw(true, true)
                const node = find('Save')
                return node.imgs?.[0]?.naturalWidth || node.videoContainer?.querySelector("video")?.videoWidth
            }""",
            polling=200,
        )
        saved = self.server.fetch("/view?" + urllib.parse.urlencode(entry))
        if entry["filename"].endswith(".png"):
            return read(io.BytesIO(saved))
        with av.open(io.BytesIO(saved)) as clip:
            return torch.from_numpy(np.stack([each.to_ndarray(format="rgb24") for each in clip.decode(video=0)])) / 255

    def settings(self):
        """Every input that a run would get."""
        prompt = self.page.evaluate("async () => (await app.graphToPrompt()).output")
        # ComfyUI's video nodes gain an empty input when they show a video.
        return {key: node["inputs"] | {"video-preview": ""} for key, node in prompt.items()}

    def save_and_reopen(self, name):
        self.command("Comfy.SaveWorkflowAs")
        field = self.page.get_by_role("dialog").locator("input").first
        field.fill(name)
        with self.page.expect_response(lambda r: "/userdata/" in r.url and r.request.method == "POST"):
            field.press("Enter")
        self.page.wait_for_function("name => app.extensionManager.workflow.activeWorkflow.filename == name", arg=name)
        self.blank()
        self.load(self.server.wait_for("/userdata/" + urllib.parse.quote(f"workflows/{name}.json", safe="")))

    def screenshot(self, path):
        self.command("Comfy.Canvas.FitView")
        self.page.wait_for_timeout(600)
        self.page.screenshot(path=path)

    def notice(self, text):
        """A notice that is on the screen, and not clipped."""
        self.command("Comfy.Canvas.FitView")
        shown = self.page.locator(".mct-notice:visible", has_text=text)
        expect(shown).to_have_count(1)
        self.page.wait_for_function("box => box.scrollHeight <= box.clientHeight + 1", arg=shown.element_handle())
        return shown

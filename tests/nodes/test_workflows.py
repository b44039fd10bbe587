"""The shipped templates, blueprints and help pages against the nodes' schema."""

import json
import re

import pytest
from support import ROOT

TEMPLATES = sorted((ROOT / "example_workflows").glob("*.json"))
BLUEPRINTS = sorted((ROOT / "subgraphs").glob("*.json"))
COMFYUIS_OWN = {"LoadImage", "SaveImage", "ImageCompositeMasked", "ImageFromBatch", "MarkdownNote"}
COMFYUIS_OWN |= {"LoadVideo", "GetVideoComponents", "CreateVideo", "SaveVideo"}
COMFYUIS_OWN |= {"InvertMask", "JoinImageWithAlpha", "PreviewImage", "MaskPreview"}
WIDGETS = {"INT": int, "FLOAT": int | float, "BOOLEAN": bool, "STRING": str}


def graph_in(path):
    workflow = json.loads(path.read_text(encoding="utf-8"))
    if "definitions" not in workflow:
        return workflow["nodes"], workflow["links"]
    (graph,) = workflow["definitions"]["subgraphs"]
    assert workflow["nodes"][0]["type"] == graph["id"]
    return graph["nodes"], [list(link.values()) for link in graph["links"]]


def check_node(node, kind):
    schema = kind.INPUT_TYPES()
    fields = {name: field for group in schema.values() for name, field in group.items()}
    widgets = {name: field for name, field in fields.items() if isinstance(field[0], list) or field[0] in WIDGETS}
    for (wanted, options), value in zip(widgets.values(), node["widgets_values"], strict=True):
        assert value in wanted if isinstance(wanted, list) else isinstance(value, WIDGETS[wanted])
        assert options.get("min", value) <= value <= options.get("max", value)
    assert all(fields[socket["name"]][0] == socket["type"] for socket in node["inputs"])
    connected = {socket["name"] for socket in node["inputs"] if socket["link"] is not None}
    assert schema["required"].keys() - widgets.keys() <= connected
    assert tuple(socket["type"] for socket in node["outputs"]) == kind.RETURN_TYPES


@pytest.mark.parametrize("path", TEMPLATES + BLUEPRINTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_workflow_fits_the_nodes(pack, path):
    nodes, links = graph_in(path)
    by_id = {node["id"]: node for node in nodes}
    for node in nodes:
        if node["type"] not in COMFYUIS_OWN:
            check_node(node, pack.module.NODE_CLASS_MAPPINGS[node["type"]])
    for link, origin, origin_slot, target, target_slot, kind in links:
        if origin > 0:  # a blueprint's own sockets have negative ids
            socket = by_id[origin]["outputs"][origin_slot]
            assert link in socket["links"] and socket["type"] == kind
        if target > 0:
            socket = by_id[target]["inputs"][target_slot]
            assert socket["link"] == link and socket["type"] == kind


@pytest.mark.parametrize("path", TEMPLATES + BLUEPRINTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_workflows_nodes_name_their_pack_and_its_version(path):
    project = dict(re.findall(r'^(name|version) = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[:2])
    for node in graph_in(path)[0]:
        if node["type"] not in COMFYUIS_OWN:
            assert (node["properties"]["cnr_id"], node["properties"]["ver"]) == (project["name"], project["version"])


@pytest.mark.parametrize("path", BLUEPRINTS, ids=lambda path: path.stem)
def test_a_blueprints_widgets_name_their_inner_node(path):
    """The frontend forgets the value of a widget that is listed under the block itself."""
    (block,) = json.loads(path.read_text(encoding="utf-8"))["nodes"]
    inner = {(str(node["id"]), socket["name"]) for node in graph_in(path)[0] for socket in node["inputs"]}
    shown = block["properties"]["proxyWidgets"]
    assert len(shown) == len(block["widgets_values"]) and {*map(tuple, shown)} <= inner


def test_every_template_has_a_thumbnail_and_a_note():
    assert TEMPLATES and BLUEPRINTS
    for path in TEMPLATES:
        assert path.with_suffix(".jpg").is_file() and "MarkdownNote" in {node["type"] for node in graph_in(path)[0]}


def test_every_node_has_aliases_and_a_help_page_that_names_each_input(pack):
    for name, kind in pack.module.NODE_CLASS_MAPPINGS.items():
        page = (ROOT / pack.module.WEB_DIRECTORY / "docs" / f"{name}.md").read_text(encoding="utf-8")
        assert kind.SEARCH_ALIASES and all(f"`{key}`" in page for group in kind.INPUT_TYPES().values() for key in group)
        assert page.startswith(f"# {kind.TITLE}\n") and "|---" not in page, "a table does not fit the help panel"

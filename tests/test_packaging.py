import ast
import shutil
import sys
import zipfile

from server import unpack_registry_archive
from support import ROOT, SAMPLES, psnr, python, read

import mct_nodes


def test_the_wheel_runs_away_from_the_checkout(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"mct_nodes", "training"}
    modules = (path.relative_to(ROOT) for top in ("mct_nodes", "training") for path in (ROOT / top).rglob("*.py"))
    assert [module for module in modules if not (site / module).exists()] == []

    def installed(*arguments):
        return python(*arguments, cwd=tmp_path, PYTHONPATH=str(site)).stdout

    assert str(site) in installed("-c", "import mct_nodes.io.weights as weights; print(weights.PRETRAINED)")
    assert "--minutes" in installed("-m", "training.train", "--help")
    shutil.copy(SAMPLES / "hazy.jpg", tmp_path)
    installed("-m", "mct_nodes", "dehaze", "hazy.jpg", "-o", "out.png")
    assert psnr(read(tmp_path / "out.png"), mct_nodes.load("dehaze")(read(SAMPLES / "hazy.jpg"))) > 40


def test_requirements_are_among_the_packages_dependencies():
    project = (ROOT / "pyproject.toml").read_text()
    assert all(f'"{name}' in project for name in (ROOT / "requirements.txt").read_text().split())


def test_the_registry_archive_has_the_help_pages_and_runs(tmp_path):
    folder = unpack_registry_archive(tmp_path / "comfyui-mct")
    for top in ("web", "example_workflows", "subgraphs", "pretrained"):
        assert all((folder / path.relative_to(ROOT)).exists() for path in (ROOT / top).rglob("*"))
    assert (folder / "web" / "icon.png").exists() and not any((folder / top).exists() for top in ("tests", "docs"))
    graph = "support.load_pack(pathlib.Path.cwd()).graph(support.sample('hazy'))"
    python("-c", f"import pathlib, sys, support; sys.modules['numba'] = None; {graph}", cwd=folder)


def test_requirements_list_only_what_the_nodes_import():
    imported = set()
    for path in (ROOT / "mct_nodes").rglob("*.py"):
        if "cli" not in path.parts:
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module.partition(".")[0])
    modules = {"pillow": "PIL"}
    names = (line.partition(">")[0] for line in (ROOT / "requirements.txt").read_text().split())
    assert {modules.get(name, name) for name in names} <= imported - sys.stdlib_module_names

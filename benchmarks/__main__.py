"""Prints the tables of docs/performance.md."""

import argparse

import torch

from . import backbones, clips, commands, edits, gpu, grading, learning, starts, stills

TABLES = {
    "sizes": stills.by_size,
    "models": stills.by_model,
    "layouts": stills.by_layout,
    "tools": stills.tools,
    "edits": edits.tables,
    "grading": grading.by_size,
    "clips": clips.a_long_pan,
    "drift": clips.drift,
    "video": clips.video,
    "files": commands.by_size,
    "folders": commands.folders,
    "formats": commands.formats,
    "starts": starts.first_calls,
    "training": learning.rates,
    "gpu": gpu.where_to_slice,
    "backbones": backbones.base_and_variant,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=TABLES, help="default: all but video and backbones, which are slow")
names = parser.parse_args().only or [name for name in TABLES if name not in ("video", "backbones")]
print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
for name in names:
    with torch.inference_mode(name != "training"):
        TABLES[name]()

"""How fast `lite` trains on the sample photos, leaving out its start and its validations."""

import signal
import statistics
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from training import train
from training.engine.checkpoint import State

from .measuring import header, row
from .subjects import ROOT

STEPS = 40


def rates() -> None:
    header("Training", "Pictures a second")
    for task in ("dehaze", "retouch", "exposure", "whitebalance"):  # the others would download DINOv2
        row(f"`{task}-lite`", _pictures_a_second(task))


def _pictures_a_second(task: str, batch_size: int = 32) -> float:
    ends: list[float] = []
    update_ema = State.update_ema

    def end_step(state: State) -> None:
        update_ema(state)
        ends.append(time.perf_counter())
        if len(ends) == STEPS:
            signal.raise_signal(signal.SIGINT)

    with tempfile.TemporaryDirectory() as folder, patch.object(State, "update_ema", end_step):
        options = ["--data", ROOT / "docs/samples", "--out", Path(folder, "a.safetensors"), "--batch-size", batch_size]
        with redirect_stdout(StringIO()):
            train.main(["--task", task, "--steps", "10000", *map(str, options)])
    return batch_size / statistics.median(later - earlier for earlier, later in pairwise(ends))

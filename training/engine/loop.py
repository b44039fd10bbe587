"""The one training loop. A scheme says what a step's loss is; everything else happens here."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError

from . import distributed
from .checkpoint import RunProgress, State
from .optim import OptimConfig
from .prefetch import drawn_ahead

# Not .safetensors: ComfyUI would list it as a model when the run's folder lies in models/mct.
CHECKPOINT = "checkpoint.mct"
CHECKPOINT_SECONDS = 30
CHECKPOINT_COST = 0.02  # the most of a run's time that may go into writing them
REVIEWS = 10
MAX_BAD_STEPS = 10
HEAD_START_STEPS, HEAD_START_SHARE = 200, 0.05


@dataclass(frozen=True)
class RunConfig:
    steps: int | None
    minutes: float | None
    optim_config: OptimConfig
    seed: int
    precision: torch.dtype
    critics_first: bool  # new critics catch up before they get to change a trained network
    drawing_share: float  # of the processor's threads, for making batches

    def progress(self, tally: RunProgress) -> float:
        return min(1, tally.step / self.steps if self.steps else tally.seconds / (60 * (self.minutes or 0)))

    def network_waits(self, tally: RunProgress) -> bool:
        return self.critics_first and tally.step < HEAD_START_STEPS and self.progress(tally) < HEAD_START_SHARE

    def generator(self, step: int) -> torch.Generator:
        seeds = np.random.SeedSequence([self.seed, step, distributed.rank()])
        return torch.Generator().manual_seed(int(seeds.generate_state(1)[0]))


def train(state: State, schedule: RunConfig, folder: Path) -> bool:
    """Trains until the budget is spent, keeping a checkpoint and contact sheets in `folder`. False if interrupted."""
    tally, bad_steps, stopping = state.tally, 0, 0.0
    device = state.scheme.context.device
    scaler = torch.GradScaler(device.type, init_scale=1024, enabled=schedule.precision == torch.float16)
    step_loss = distributed.wrap_ddp(state)
    progress, save_at = schedule.progress(tally), tally.seconds + CHECKPOINT_SECONDS
    started = time.monotonic() - tally.seconds
    shape = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    bar = tqdm(total=1, initial=progress, bar_format=shape, disable=None if distributed.is_main_process() else True)
    if (
        progress == 1 and distributed.is_main_process()
    ):  # resumed with a budget that is already spent, perhaps before any review
        _keep_if_best(state, folder)

    def draw(step: int) -> tuple[Any, torch.Generator]:
        generator = schedule.generator(step)
        return state.scheme.draw(state.network, generator), generator

    with bar, _stop_requests() as stop, drawn_ahead(draw, tally.step, schedule.drawing_share) as batches:
        while progress < 1 and not stopping:
            with torch.autocast(device.type, schedule.precision, enabled=schedule.precision != torch.float32):
                loss = step_loss(*next(batches))
            bad_steps = 0 if _learn(state, loss, schedule, scaler) else bad_steps + 1
            if bad_steps == MAX_BAD_STEPS:
                raise InputError(
                    f"The loss has been NaN or infinite since step {tally.step + 1 - bad_steps}. "
                    "Run the command again with a lower --learning-rate: it resumes from the last good checkpoint."
                )
            tally.step += 1
            tally.seconds, stopping = distributed.largest(time.monotonic() - started, stop.is_set())
            before, progress = progress, schedule.progress(tally)
            if not distributed.is_main_process():
                continue
            bar.set_postfix_str(f"step {tally.step}, loss {loss.item():.4f}", refresh=False)
            bar.update(progress - before)
            reviewing = int(progress * REVIEWS) > int(before * REVIEWS)
            if reviewing:
                _keep_if_best(state, folder)
            if not bad_steps and (reviewing or stopping or tally.seconds > save_at):
                began = time.monotonic()
                state.save(folder / CHECKPOINT)
                save_at = tally.seconds + max(CHECKPOINT_SECONDS, (time.monotonic() - began) / CHECKPOINT_COST)
    return progress == 1


def _learn(state: State, loss: Tensor, schedule: RunConfig, scaler: torch.GradScaler) -> bool:
    """False, with the weights left alone, if the gradient is not finite."""
    state.optimizer.zero_grad()
    torch.autograd.backward(scaler.scale(loss))
    scaler.unscale_(state.optimizer)  # type: ignore[arg-type]
    scaler.update()
    if schedule.network_waits(state.tally):
        state.network.zero_grad()
    if not state.optimizer.step(schedule.optim_config.rate(schedule.progress(state.tally))):
        return False
    state.update_average()
    return True


@torch.no_grad()
def _keep_if_best(state: State, folder: Path) -> None:
    tally = state.tally
    scores = state.scheme.scores(state.average, folder / f"step-{tally.step:07d}.jpg")
    tqdm.write(f"Step {tally.step}, held-out pictures: " + ", ".join(f"{name} {scores[name]:.2f}" for name in scores))
    if scores.get("validation_psnr", 0) >= tally.scores.get("validation_psnr", 0):
        tally.scores, tally.best_step = scores, tally.step
        state.best.load_state_dict(state.average.state_dict())


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that no step is left half done."""
    stop = threading.Event()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

"""The one training loop. A scheme says what a step's loss is; everything else happens here."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mct_nodes import InputError
from mct_nodes.backbones import Backbone

from .data import Data
from .review import review
from .state import State, Tally

# Not .safetensors: ComfyUI would list it as a model when the run's folder lies in models/mct.
CHECKPOINT = "checkpoint.mct"
CHECKPOINT_SECONDS = 30
REVIEWS = 10
WARM_UP = 0.03
MAX_GRADIENT_NORM = 0.5
MAX_BAD_STEPS = 10


class Setting(NamedTuple):
    """What a scheme is built from."""

    data: Data
    size: int
    batch_size: int
    device: torch.device
    folder: Path  # files named *.cache in it are kept until the run ends


class Scheme(Protocol):
    def loss(self, network: Backbone, generator: torch.Generator) -> Tensor:
        """One step's loss. All its chance comes from `generator`, which is what makes resuming exact."""

    def examples(self, network: Backbone) -> Iterator[tuple[Tensor, ...]]:
        """Held-out batches of (input, any reference, result, target)."""


@dataclass(frozen=True)
class Schedule:
    steps: int | None
    minutes: float | None
    learning_rate: float
    seed: int

    def progress(self, tally: Tally) -> float:
        return min(1, tally.step / self.steps if self.steps else tally.seconds / (60 * (self.minutes or 0)))

    def rate(self, progress: float) -> float:
        return self.learning_rate * min(0.1 + progress / WARM_UP, 1, 1.5 * (1 - progress))

    def generator(self, step: int) -> torch.Generator:
        return torch.Generator().manual_seed(int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0]))


def train(state: State, scheme: Scheme, schedule: Schedule, folder: Path) -> bool:
    """Trains until the budget is spent, keeping a checkpoint and contact sheets in `folder`. False if interrupted."""
    tally, bad_steps = state.tally, 0
    progress, saved_at = schedule.progress(tally), tally.seconds
    started = time.monotonic() - tally.seconds
    bar = tqdm(total=1, initial=progress, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}", disable=None)
    if progress == 1:  # resumed with a budget that is already spent, perhaps before any review
        _keep_if_best(state, scheme, folder)
    with bar, _stop_requests() as stop:
        while progress < 1 and not stop.is_set():
            loss = scheme.loss(state.network, schedule.generator(tally.step))
            bad_steps = 0 if _learn(state, loss, schedule.rate(progress)) else bad_steps + 1
            if bad_steps == MAX_BAD_STEPS:
                raise InputError(
                    f"The loss has been NaN or infinite since step {tally.step + 1 - bad_steps}. "
                    "Run the command again with a lower --learning-rate: it resumes from the last good checkpoint."
                )
            tally.step += 1
            tally.seconds = time.monotonic() - started
            before, progress = progress, schedule.progress(tally)
            bar.set_postfix_str(f"step {tally.step}, loss {loss.item():.4f}", refresh=False)
            bar.update(progress - before)
            reviewing = int(progress * REVIEWS) > int(before * REVIEWS)
            if reviewing:
                _keep_if_best(state, scheme, folder)
            if not bad_steps and (reviewing or stop.is_set() or tally.seconds - saved_at > CHECKPOINT_SECONDS):
                state.save(folder / CHECKPOINT)
                saved_at = tally.seconds
    return progress == 1


def _learn(state: State, loss: Tensor, rate: float) -> bool:
    """False, with the weights left alone, if the gradient is not finite."""
    state.network.zero_grad()
    torch.autograd.backward(loss)
    if not torch.nn.utils.clip_grad_norm_(state.optimizer.parameters, MAX_GRADIENT_NORM).isfinite():
        return False
    state.optimizer.step(rate)
    state.update_average()
    return True


def _keep_if_best(state: State, scheme: Scheme, folder: Path) -> None:
    tally = state.tally
    score, tally.untouched_psnr = review(scheme.examples(state.average), folder / f"step-{tally.step:07d}.jpg")
    tqdm.write(f"Step {tally.step}: {score:.2f} dB on held-out pictures ({tally.untouched_psnr:.2f} dB untouched)")
    if score > tally.best_psnr:
        tally.best_psnr, tally.best_step = score, tally.step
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

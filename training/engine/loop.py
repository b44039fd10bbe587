"""The training loop. A scheme defines a step's batch and loss; everything else happens here."""

import ctypes
import platform
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from mct_nodes import InputError

from .. import distributed
from .checkpoint import RunProgress, State
from .loader import Steps, load_samples, seeded
from .optim import OptimConfig

# Not .safetensors: ComfyUI would list it as a model when the run's folder lies in models/mct.
CHECKPOINT = "checkpoint.mct"
CHECKPOINT_SECONDS = 30
CHECKPOINT_COST = 0.02  # the largest share of a run's time that may go into writing them
SMALL_NETWORK = 2_000_000  # parameters; such a network is also saved at each validation
VALIDATIONS = 10
MAX_BAD_STEPS = 10
WARM_UP_STEPS, WARM_UP_SHARE = 200, 0.05  # of the discriminators; whichever ends first
SAMPLE_STREAM, STEP_STREAM = range(2)
MALLOPT_MEGABYTES = {-1: 512, -2: 64, -3: 32}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


@dataclass(frozen=True)
class RunConfig:
    steps: int | None
    minutes: float | None
    optim_config: OptimConfig
    seed: int
    precision: torch.dtype
    warm_up_discriminators: bool  # new ones train alone at first, so that they do not spoil a trained network
    workers: int

    def fraction_done(self, progress: RunProgress) -> float:
        return min(1, progress.step / self.steps if self.steps else progress.seconds / (60 * (self.minutes or 0)))

    def network_is_frozen(self, progress: RunProgress) -> bool:
        early = progress.step < WARM_UP_STEPS and self.fraction_done(progress) < WARM_UP_SHARE
        return self.warm_up_discriminators and early


def train(state: State, config: RunConfig, folder: Path) -> bool:
    """Trains until the budget is spent, keeping a checkpoint and contact sheets in `folder`. False if interrupted."""
    progress, device, is_main = state.progress, state.scheme.context.device, distributed.is_main_process()
    done, save_at = config.fraction_done(progress), progress.seconds + CHECKPOINT_SECONDS
    if done == 1:  # resumed with a budget that is already spent, perhaps before any validation
        if is_main:
            _validate(state, folder)
        return True

    _keep_freed_memory()
    scaler = torch.GradScaler(device.type, init_scale=1024, enabled=config.precision == torch.float16)
    wrapped, seed = distributed.wrap_ddp(state), (config.seed, distributed.rank())
    samples = load_samples(Steps(state.scheme.sampler, (*seed, SAMPLE_STREAM)), progress.step, config.workers, device)
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    bar = tqdm(total=1, initial=done, bar_format=layout, disable=None if is_main else True)
    bad_steps, started = 0, None
    small = sum(parameter.numel() for parameter in state.network.parameters()) < SMALL_NETWORK
    with bar, _stop_requests() as stop:
        for sample in samples:
            loss, learned = _step(state, wrapped, sample, seeded(*seed, STEP_STREAM, progress.step), config, scaler)
            bad_steps = 0 if learned else bad_steps + 1
            if bad_steps == MAX_BAD_STEPS:
                raise InputError(
                    f"The loss has been NaN or infinite since step {progress.step + 1 - bad_steps}. "
                    "Run the command again with a lower --learning-rate: it resumes from the last good checkpoint."
                )
            progress.step += 1
            started = started or time.monotonic() - progress.seconds  # the first step also starts workers and kernels
            progress.seconds, stopping = distributed.all_reduce_max(time.monotonic() - started, stop.is_set())
            before, done = done, config.fraction_done(progress)
            if is_main:
                bar.set_postfix_str(f"step {progress.step}, loss {loss.item():.4f}", refresh=False)
                bar.update(done - before)
                if validating := int(done * VALIDATIONS) > int(before * VALIDATIONS):
                    _validate(state, folder)
                if stopping or done == 1 or (learned and ((validating and small) or progress.seconds > save_at)):
                    began = time.monotonic()
                    state.save(folder / CHECKPOINT)
                    save_at = progress.seconds + max(CHECKPOINT_SECONDS, (time.monotonic() - began) / CHECKPOINT_COST)
            if done == 1 or stopping:
                break
    return done == 1


def _step(
    state: State,
    wrapped: nn.Module,
    sample: Any,
    generator: torch.Generator,
    config: RunConfig,
    scaler: torch.GradScaler,
) -> tuple[Tensor, bool]:
    """The loss, and whether it was learned from. A step whose gradient is not finite changes no weight or buffer."""
    with torch.no_grad():
        batch = state.scheme.prepare(state.network, sample, generator)
    buffers = [(buffer, buffer.clone()) for buffer in state.running_buffers]
    with torch.autocast(state.scheme.context.device.type, config.precision, enabled=config.precision != torch.float32):
        loss = wrapped(batch, generator)
    state.optimizer.zero_grad()
    torch.autograd.backward(scaler.scale(loss))
    scaler.unscale_(state.optimizer)  # type: ignore[arg-type]
    scaler.update()
    if config.network_is_frozen(state.progress):
        state.network.zero_grad()
    if learned := state.optimizer.step(config.optim_config.rate(config.fraction_done(state.progress))):
        state.update_ema()
    else:
        for buffer, before in buffers:
            buffer.copy_(before)
    return loss, learned


@torch.no_grad()
def _validate(state: State, folder: Path) -> None:
    """Scores the EMA weights on the held-out pictures, and keeps them if they are the best so far."""
    progress = state.progress
    scores = state.scheme.scores(state.average, folder / f"step-{progress.step:07d}.jpg")
    listed = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
    tqdm.write(f"Step {progress.step}, held-out pictures: {listed}")
    if scores.get("validation_psnr", 0) >= progress.scores.get("validation_psnr", 0):
        progress.scores, progress.best_step = scores, progress.step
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


def _keep_freed_memory() -> None:
    """glibc would return each step's tensors to the system, and spend a fifth of the time getting them back."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in MALLOPT_MEGABYTES.items():
            ctypes.CDLL(None).mallopt(option, megabytes << 20)

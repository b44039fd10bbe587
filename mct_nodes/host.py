"""All that the nodes need from ComfyUI, and what stands in for it elsewhere. No other module imports ComfyUI."""

import functools
import itertools
import re
import tempfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from torch import Tensor

from .errors import InputError
from .io.curves_index import EXTENSION, find_curves
from .io.weights import PRETRAINED, SUFFIX, shipped
from .model import Model, load
from .utils.batching import CHUNK_VALUES, Progress

FOLDER = "mct"
MODELS_KEPT = 8
WORKING_BYTES = CHUNK_VALUES * torch.float32.itemsize
WEIGHT_MARGIN = 1.1  # ComfyUI asks for this much of a network's size

Prompt = dict[str, dict[str, Any]]  # node id -> its class_type and inputs, as in ComfyUI's API


def fingerprint(path: Path) -> str:
    """Changes when the file does, so that retraining or saving under one name takes effect."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


class Standalone:
    def __init__(self) -> None:
        self._model = functools.lru_cache(MODELS_KEPT)(self._read_model)

    def model_names(self) -> list[str]:
        return list(shipped())

    def model_path(self, name: str) -> Path:
        if name not in shipped():
            raise InputError(f"There is no model {name!r}. Choose one of: {', '.join(shipped())}.")
        return shipped()[name]

    def model(self, name: str) -> Model:
        """Ready to run, on the device that should run it."""
        path = self.model_path(name)
        return self._model(path, fingerprint(path))

    def compute_device(self) -> torch.device | None:
        return None

    def output_device(self, given: torch.device) -> torch.device:
        return given

    def progress(self) -> Progress | None:
        return None

    def running_node(self) -> tuple[Prompt, str] | None:
        """The prompt that is running, and the id in it of the node that asks."""
        return None

    def show_images(self, images: Tensor) -> dict[str, Any]:
        """What a node returns as its `ui` to display them."""
        return {}

    def is_video_file(self, video: object) -> bool:
        """Whether a VIDEO is backed by a file, not by tensors."""
        return False

    def video_from_file(self, path: Path) -> Any:
        """The VIDEO that a node returns."""
        return path

    def temp_folder(self) -> Path:
        return Path(tempfile.gettempdir())

    def folders(self) -> dict[str, Path]:
        """Where files that the nodes save and load lie."""
        return {"output": Path("output")}

    def new_output(self, prefix: str, suffix: str, size: tuple[int, int] = (0, 0)) -> Path:
        """A numbered file that does not exist yet. `size` gives the prefix its %height% and %width%."""
        if ".." in re.split(r"[/\\]", prefix) or PureWindowsPath(prefix).drive or prefix.startswith(("/", "\\")):
            raise InputError(f"The file name prefix {prefix!r} must stay inside the output folder.")
        parts = (re.sub(r'[\x00-\x1f<>:"|?*]', "_", part).strip(" .") for part in re.split(r"[/\\]", prefix))
        stem, first = self._numbering("/".join(part for part in parts if part) or "MCT", size)
        names = (stem.with_name(f"{stem.name}_{number:05}_{suffix}") for number in itertools.count(first))
        return next(path for path in names if not path.exists())

    def output_entry(self, path: Path) -> dict[str, str]:
        """How ComfyUI's API names a file in the output folder."""
        subfolder = path.parent.relative_to(self.folders()["output"]).as_posix()
        return {"filename": path.name, "subfolder": "" if subfolder == "." else subfolder, "type": "output"}

    def curve_files(self) -> dict[str, Path]:
        """Under the names that ComfyUI gives files, such as "curves/a.curves.safetensors [output]"."""
        return {
            f"{path.relative_to(folder).as_posix()} [{kind}]": path
            for kind, folder in self.folders().items()
            for path in find_curves(folder)
        }

    def curves_path(self, name: str) -> Path:
        relative, _, kind = name.removesuffix("]").rpartition(" [")
        folder = self.folders().get(kind)
        inside = ".." not in PureWindowsPath(relative).parts and not PureWindowsPath(relative).anchor
        if not (folder and inside and relative.endswith(EXTENSION) and (path := folder / relative).is_file()):
            raise InputError(f"There is no curves file {name!r}. Upload one on Load Curves, or save one and press R.")
        return path

    def _numbering(self, prefix: str, size: tuple[int, int]) -> tuple[Path, int]:
        return self.folders()["output"] / prefix, 1

    def _read_model(self, path: Path, fingerprint: str) -> Model:
        return load(path)


class ComfyUI(Standalone):
    def __init__(self) -> None:
        super().__init__()
        self._patcher = functools.lru_cache(MODELS_KEPT)(self._manage)
        self._cpu_model = functools.lru_cache(MODELS_KEPT)(self._read_model)
        own = Path(folder_paths.models_dir) / FOLDER
        with suppress(OSError):  # a read-only installation still runs the shipped models
            own.mkdir(parents=True, exist_ok=True)
        # The user's folders come first, so that a file there wins over a shipped one of the same name.
        for folder in (own, PRETRAINED):
            folder_paths.add_model_folder_path(FOLDER, str(folder))
        folders, suffixes = folder_paths.folder_names_and_paths[FOLDER]
        folder_paths.folder_names_and_paths[FOLDER] = folders, {*suffixes, SUFFIX}

    def model_names(self) -> list[str]:
        return list(folder_paths.get_filename_list(FOLDER))

    def model_path(self, name: str) -> Path:
        if (found := folder_paths.get_full_path(FOLDER, name)) is None:
            raise InputError(
                f"There is no model {name}. Put the file in ComfyUI's models/{FOLDER} folder and press R, "
                "or choose another model."
            )
        return Path(found)

    def model(self, name: str) -> Model:
        """On ComfyUI's device if that has room, and else on the CPU, which is quicker than reloading a sampler."""
        model = super().model(name)
        patcher = self._patcher(model)
        reserve = max(
            model_management.minimum_inference_memory(), WORKING_BYTES + model_management.extra_reserved_memory()
        )
        device = patcher.load_device
        if (
            device.type != "cpu"
            and model_management.get_free_memory(device) < WEIGHT_MARGIN * patcher.model_size() + reserve
        ):
            path = self.model_path(name)
            return self._cpu_model(path, fingerprint(path))
        model_management.load_models_gpu([patcher], memory_required=WORKING_BYTES, force_full_load=True)
        return model

    def compute_device(self) -> torch.device | None:
        return torch.device(model_management.get_torch_device())

    def output_device(self, given: torch.device) -> torch.device:
        return torch.device(model_management.intermediate_device())

    def progress(self) -> Progress | None:
        bar = utils.ProgressBar(1)

        def tick(done: int, total: int) -> None:
            model_management.throw_exception_if_processing_interrupted()
            bar.update_absolute(done, total)

        return tick

    def running_node(self) -> tuple[Prompt, str] | None:
        # Not from a hidden PROMPT input, which is empty in IS_CHANGED.
        if running := get_executing_context():
            from server import PromptServer  # slow to import where ComfyUI is used as a library

            if server := getattr(PromptServer, "instance", None):
                for _, prompt_id, prompt, *_ in server.prompt_queue.get_current_queue_volatile()[0]:
                    if prompt_id == running.prompt_id and running.node_id in prompt:
                        return prompt, running.node_id
        return None

    def show_images(self, images: Tensor) -> dict[str, Any]:
        from nodes import PreviewImage  # ComfyUI's own, which is still loading when this module is imported

        return dict(PreviewImage().save_images(images, "mct")["ui"])

    def is_video_file(self, video: object) -> bool:
        from comfy_api.input_impl import VideoFromFile  # imports PyAV

        return isinstance(video, VideoFromFile)

    def video_from_file(self, path: Path) -> Any:
        from comfy_api.input_impl import VideoFromFile

        return VideoFromFile(str(path))

    def temp_folder(self) -> Path:
        return Path(folder_paths.get_temp_directory())

    def folders(self) -> dict[str, Path]:
        return {"output": Path(folder_paths.get_output_directory()), "input": Path(folder_paths.get_input_directory())}

    def _numbering(self, prefix: str, size: tuple[int, int]) -> tuple[Path, int]:
        output, (height, width) = folder_paths.get_output_directory(), size
        folder, name, number, *_ = folder_paths.get_save_image_path(prefix, output, width, height)
        return Path(folder, name), number

    def _manage(self, model: Model) -> Any:
        """Lets ComfyUI move the network, and unload it when a sampler needs the room."""
        return model_patcher.ModelPatcher(model.network, self.compute_device(), model_management.unet_offload_device())


try:
    import folder_paths
    from comfy import model_management, model_patcher, utils
    from comfy_execution.utils import get_executing_context
except ModuleNotFoundError as error:
    if error.name != "folder_paths":
        raise
    host = Standalone()
else:
    host = ComfyUI()

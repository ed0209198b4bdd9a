"""The files of a transformers checkpoint, in a local directory or on the Hugging Face Hub."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ... import _core
from ..._internal.arrays import FloatArray
from ..._internal.hub import download_hub_file
from ..._internal.specs import StoredTensor
from ..._internal.typing import StrPath


class _Config(dict[str, Any]):
    """The contents of config.json. A missing key is a `FormatError`."""

    def __init__(self, entries: Any, checkpoint_name: StrPath) -> None:
        super().__init__(entries)
        self._checkpoint_name = checkpoint_name

    def __missing__(self, key: str) -> Any:
        raise _core.FormatError(f"the configuration of {self._checkpoint_name} lacks {key!r}")


class HuggingFaceCheckpoint:
    """A checkpoint whose files are downloaded or mapped on first use.

    Args:
        name: A directory, or the name of a model on the Hub.
        revision: The branch, tag or commit on the Hub, or None for the default branch.
    """

    def __init__(self, name: StrPath, revision: str | None = None) -> None:
        self.name = name
        self._is_local = Path(name).is_dir()
        if self._is_local:
            self._directory = Path(name)
        elif isinstance(name, str) and not Path(name).exists():
            self._directory = download_hub_file(name, "config.json", revision).parent
        else:
            raise NotADirectoryError(
                f"{name} is not a directory; `fastnlp.load` opens saved models"
            )
        self.require_file("config.json")
        self.config = _Config(self.read_json("config.json"), name)

    def find_file(self, filename: str) -> Path | None:
        """Returns the local path of a file, or None if the checkpoint does not have it."""
        if self._is_local:
            return path if (path := self._directory / filename).is_file() else None
        from huggingface_hub import errors, try_to_load_from_cache

        # The directory is named after a commit, whose files never change, so the cache is current.
        commit = self._directory.name
        if cached := try_to_load_from_cache(str(self.name), filename, revision=commit):
            return Path(cached) if isinstance(cached, str) else None
        try:
            return download_hub_file(str(self.name), filename, commit)
        except errors.EntryNotFoundError as error:
            response = getattr(error, "response", getattr(error.__cause__, "response", None))
            if getattr(response, "status_code", None) != 404:
                raise
            return None

    def require_file(self, filename: str) -> Path:
        """Returns the local path of a file, or raises `FileNotFoundError`."""
        if path := self.find_file(filename):
            return path
        is_weights = filename.endswith(".safetensors")
        advice = "; pickled weights are never read, as they can run code" if is_weights else ""
        raise FileNotFoundError(f"{self.name} has no {filename}{advice}")

    def read_json(self, filename: str) -> Any:
        """Returns the contents of a JSON file, or an empty dict if there is no such file."""
        try:
            return json.loads(path.read_bytes()) if (path := self.find_file(filename)) else {}
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise _core.FormatError(f"{self.name}: {filename}: {error}") from None

    def require_config(self, supported_values: Mapping[str, Any]) -> None:
        """Raises `ValueError` if the configuration sets one of these keys to another value."""
        for key, supported in supported_values.items():
            if (actual := self.config.get(key, supported)) != supported:
                raise ValueError(
                    f"{self.name} has {key}={actual!r}, and only {supported!r} is supported"
                )

    @functools.cached_property
    def _tensors(self) -> dict[str, StoredTensor]:
        tensors = _core.read_safetensors(self.require_file("model.safetensors"))
        return {
            name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
            for name, tensor in tensors.items()
        }

    def has_tensor(self, name: str) -> bool:
        """Returns whether `name` exists. A model without a head omits the first part of a name."""
        return name in self._tensors or name.partition(".")[2] in self._tensors

    def read_tensor(self, name: str, shape: tuple[int, ...]) -> FloatArray:
        """Returns a tensor as float32. One that is aligned float32 is a view of the mapped file."""
        if not self.has_tensor(name):
            raise _core.FormatError(f"{self.name} lacks the weight {name}")
        dtype, stored_shape, view = self._tensors.get(name) or self._tensors[name.partition(".")[2]]
        if tuple(stored_shape) != shape:
            raise _core.FormatError(
                f"{self.name}: {name} has the shape {stored_shape}, not {shape}"
            )
        data = np.asarray(view)
        if dtype == "BF16":
            return (data.view("<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
        if dtype not in ("F32", "F16"):
            raise ValueError(
                f"{self.name}: {name} has the type {dtype}; only F32, F16 and BF16 are supported"
            )
        data = data.view("<f4" if dtype == "F32" else "<f2")
        return np.require(data, np.float32, ["C", "A"]).reshape(shape)

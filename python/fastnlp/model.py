"""The base classes of all models, which provide saving and pickling."""

import abc
from collections.abc import Callable, Iterable
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from . import _core
from ._internal.job import Job
from ._internal.registry import find_model_class, registered_classes
from ._internal.typing import StrPath
from .messages import Message

#: The result of `__reduce__`: a function that recreates the model, and its arguments.
type _Reduction = tuple[Callable[..., Model], tuple[object, ...]]


class _ModelFile(NamedTuple):
    """The fastnlp file that a model is memory-mapped from."""

    path: Path
    checksum: int | None


class Model(abc.ABC):
    """The base class of all models. A model is immutable.

    A model is pickled by value. The exception is a model that `fastnlp.load` memory-mapped:
    `multiprocessing` sends it as the path of its file, so that the workers share its memory.
    """

    #: The name that identifies the class in model files.
    _kind: ClassVar[str]
    #: The class of `_native`. A model without one overrides `_to_archive` and `_from_archive`.
    _native_class: ClassVar[Any]
    #: What the error of a class with no export format tells the user to do instead.
    _export_advice: ClassVar[str] = "use save"

    #: Set if the model is memory-mapped from a fastnlp file.
    _model_file: _ModelFile | None = None
    #: Set if the model is memory-mapped from another tool's file. It maps that file again.
    _remap_reduction: _Reduction | None = None

    def __init_subclass__(cls, kind: str | None = None, native: type | None = None) -> None:
        """Registers the subclass under `kind`, and records `native` as its extension class."""
        if native is not None:
            cls._native_class = native
        ForkingPickler.register(cls, cls._reduce_for_worker)
        if kind is not None:
            cls._kind = kind
            registered_classes[kind] = cls

    def _to_archive(self) -> _core.ModelArchive:
        """Returns the stored form of the model."""
        archive: _core.ModelArchive = vars(self)["_native"].to_archive()
        return archive

    @classmethod
    def _from_archive(cls, archive: _core.ModelArchive) -> Self:
        """Restores a model from the result of `_to_archive`."""
        return cls(cls._native_class(archive))  # type: ignore[call-arg]

    @abc.abstractmethod
    def _get_sizes(self) -> dict[str, Any]:
        """Returns the sizes that `fastnlp.info` shows, such as that of the vocabulary."""

    @property
    def options(self) -> dict[str, Any]:
        """The options that are stored with the model, as a new `dict`."""
        options: dict[str, Any] = _remove_charsmap(self._to_archive().get_options())
        return options

    def save(self, path: StrPath, *, progress: bool | None = None) -> None:
        """Writes a model file that `fastnlp.load` opens. The file is written atomically.

        Args:
            path: The file to write, or "-" for standard output.
            progress: Whether to show a progress bar. None shows one if standard error is a
                terminal.

        Raises:
            OSError: The file cannot be written.
        """
        self._to_archive().save(path, Job(progress=progress))

    # `format` is `Any` so that each subclass can narrow it to its own `Literal`.
    def export(self, path: StrPath, format: Any = "") -> None:
        """Writes the model in another tool's format. Classes that have one override this method.

        Args:
            path: The file to write.
            format: The name of the format.

        Raises:
            ValueError: This class has no export format.
        """
        raise ValueError(f"{type(self).__name__} has no export format; {self._export_advice}")

    def __reduce__(self) -> _Reduction:
        """Pickles the model as the bytes of its file."""
        return _from_bytes, (type(self), self._to_archive().to_bytes(Job(progress=False)))

    def _reduce_for_worker(self) -> _Reduction:
        """Pickles the model for `multiprocessing`: as a path if it is memory-mapped."""
        if self._model_file is None:
            return self._remap_reduction or self.__reduce__()
        return _reopen_model, (type(self), self._model_file)


class Counts(Model):
    """The base class of sufficient statistics. The counts of a corpus's shards can be merged."""

    @classmethod
    @abc.abstractmethod
    def merge(cls, parts: Iterable[Any]) -> Self:
        """Adds counts that were collected with the same options. `a + b` merges two.

        Args:
            parts: Instances of this class.

        Returns:
            The sum of the counts.
        """

    def __add__(self, other: Self) -> Self:
        """Returns the merged counts of `self` and `other`."""
        return self.merge([self, other]) if isinstance(other, type(self)) else NotImplemented


def _remove_charsmap(value: Any) -> Any:
    """Removes a normalizer's compiled rules, which are data rather than an option, at any depth."""
    if isinstance(value, dict):
        return {
            name: _remove_charsmap(item)
            for name, item in value.items()
            if name != "precompiled_charsmap"
        }
    return list(map(_remove_charsmap, value)) if isinstance(value, list) else value


def restore_model(archive: _core.ModelArchive) -> Model:
    """Restores the model in `archive`, whatever its kind."""
    return find_model_class(archive.kind)._from_archive(archive)


def open_model(path: Path, verification_job: Job | None = None) -> Model:
    """Memory-maps a fastnlp model file. With a `verification_job`, it verifies the checksum too."""
    archive = _core.ModelArchive.open(path)
    try:
        if verification_job is not None:
            archive.verify(verification_job)
        model = restore_model(archive)
    except _core.FormatError as error:
        raise _core.FormatError(Message(t"{path}: {error}")) from None
    model._model_file = _ModelFile(path.resolve(), archive.checksum())
    return model


def make_replaced_file_error(path: Path) -> _core.FormatError:
    """Returns the error of a worker that finds a different file at the `path` of its model."""
    return _core.FormatError(f"{path} was replaced after the model was loaded; load it again")


def _from_bytes(cls: type[Model], data: bytes) -> Model:
    """Unpickles a model. Stored pickles name this function, so it must not be renamed or moved."""
    return cls._from_archive(_core.ModelArchive.from_bytes(data))


def _reopen_model(cls: type[Model], model_file: _ModelFile) -> Model:
    """Maps `model_file` in a worker process, if it still has the same contents."""
    archive = _core.ModelArchive.open(model_file.path)
    if archive.checksum() != model_file.checksum:
        raise make_replaced_file_error(model_file.path)
    model = cls._from_archive(archive)
    model._model_file = model_file
    return model

"""Loading and inspection of a model file in any supported format."""

from pathlib import Path
from typing import Any, NamedTuple

from . import _core
from ._internal.formats import ModelFormat, detect_model_format
from ._internal.job import Job, get_default_memory
from ._internal.typing import StrPath
from ._preprocessor import TokenizerOption, make_preprocessor
from .brown import BrownClusters
from .classify import FastText
from .lm import CompactLM, NgramLM
from .messages import Message, Parameter
from .model import Model, make_replaced_file_error, open_model
from .subword import Tokenizer
from .tag import CRF
from .vectors import WordVectors


class _TextOptions(NamedTuple):
    """The options of `load` for files that do not record them. None means not set."""

    tokenizer: TokenizerOption | None = None
    lowercase: bool | None = None
    encoding: str | None = None


class _FileStamp(NamedTuple):
    """Detects the replacement of a file that has no checksum."""

    size: int
    mtime_ns: int


def _read_stamp(path: Path) -> _FileStamp:
    stat = path.stat()
    return _FileStamp(stat.st_size, stat.st_mtime_ns)


def load(
    path: StrPath,
    *,
    tokenizer: TokenizerOption | None = None,
    lowercase: bool | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Loads a model from a fastnlp file, which is memory-mapped, or from another tool's file.

    The format is detected from the file. ARPA, KenLM, word vector and cluster files do not record
    how their text was preprocessed or encoded, so `tokenizer`, `lowercase` and `encoding` supply
    that. `Tokenizer.load` and `WordVectors.load` have more options.

    Args:
        path: A model file, or the directory of a transformers checkpoint or of a tokenizer.
        tokenizer: How the model splits text: "whitespace", "words", "chars" or a `Tokenizer`.
            None means "whitespace" for a file that does not record it.
        lowercase: Whether the model converts text to lowercase. None means False for a file that
            does not record it.
        encoding: The character encoding of an ARPA, vector or cluster file. None means UTF-8.
        threads: The number of threads that parse a text file. None means one per core.
        progress: Whether to show a progress bar. None shows one if standard error is a terminal.

    Returns:
        The model. Its class depends on the file, so its static type is `Any`.

    Raises:
        OSError: The file cannot be read.
        FormatError: The file is corrupt, or is in no supported format.
        ValueError: `tokenizer`, `lowercase` or `encoding` does not apply to the file's format.

    Examples:
        >>> import pathlib, tempfile
        >>> import fastnlp
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "counts")
        ...     fastnlp.NgramCounts.train(["the cat", "the dog"], order=2).save(path)
        ...     fastnlp.load(path)["the"]
        2
    """
    path = Path(path)
    job = Job(threads, progress)
    options = _TextOptions(tokenizer, lowercase, encoding)
    return _load_format(path, detect_model_format(path, encoding), options, job)


def _load_format(path: Path, format: ModelFormat, options: _TextOptions, job: Job) -> Model:
    """Loads the file at `path`, which has the detected `format`."""
    _check_options_apply(path, format, options)
    tokenizer = options.tokenizer or "whitespace"
    lowercase = bool(options.lowercase)
    model: Model
    match format.loader:
        case "fastnlp":
            model = open_model(path)
        case "checkpoint":
            # This package imports NumPy, which the other formats do not need.
            from . import neural

            model = neural.load_huggingface_directory(path)
        case "kenlm":
            model = _map_kenlm(path.resolve(), _read_stamp(path), tokenizer, lowercase)
        case "fasttext":
            model = _map_fasttext(path.resolve(), _read_stamp(path))
        case "crfsuite":
            model = CRF(_core.Crf.read_crfsuite(path))
        case "tokenizer":
            model = Tokenizer.load(path)
        case "clusters":
            model = BrownClusters.from_paths(
                path, tokenizer=tokenizer, lowercase=lowercase, encoding=options.encoding
            )
        case "vectors":
            vector_options: dict[str, Any] = options._asdict() | {"format": format.name}
            model = WordVectors.load(
                path, threads=job.threads, progress=job.progress, **vector_options
            )
        case "arpa":
            preprocessor = make_preprocessor(tokenizer, lowercase)
            model = NgramLM(_core.NgramModel.read_arpa(path, options.encoding, preprocessor, job))
    return model


def _check_options_apply(path: Path, format: ModelFormat, options: _TextOptions) -> None:
    """Raises `ValueError` for an option that is set although the file determines it."""
    if format.loader in ("arpa", "vectors", "clusters"):
        return
    for name, value in options._asdict().items():
        if value is None or (format.loader == "kenlm" and name != "encoding"):
            continue
        reason = {
            "kenlm": "is a KenLM binary, whose words are read as UTF-8",
            "checkpoint": "is a checkpoint",
        }.get(format.loader, "is not an ARPA, word vector or cluster file")
        raise ValueError(Message(t"{path} {reason}; omit {Parameter(name)}"))


def _check_stamp(path: Path, expected: _FileStamp) -> None:
    if _read_stamp(path) != expected:
        raise make_replaced_file_error(path)


def _map_kenlm(path: Path, stamp: _FileStamp, tokenizer: TokenizerOption, lowercase: bool) -> Model:
    """Memory-maps a KenLM binary. A worker process calls this again instead of copying it."""
    _check_stamp(path, stamp)
    model = CompactLM(_core.BinaryModel.open(path, make_preprocessor(tokenizer, lowercase)))
    model._remap_reduction = _map_kenlm, (path, stamp, tokenizer, lowercase)
    return model


def _map_fasttext(path: Path, stamp: _FileStamp) -> Model:
    """Memory-maps a fastText file. A worker process calls this again instead of copying it."""
    _check_stamp(path, stamp)
    model = FastText(_core.FastText.open(path))
    model._remap_reduction = _map_fasttext, (path, stamp)
    return model


def info(path: StrPath | None = None, *, progress: bool | None = None) -> dict[str, Any]:
    """Describes a model file after verifying it, or describes this installation.

    Args:
        path: A file or directory that `load` accepts. None selects the installation.
        progress: Whether to show a progress bar. None shows one if standard error is a terminal.

    Returns:
        For a model: "kind", "format", its sizes and "options". A fastnlp file also has
        "format_version", "bytes" and "checksum". For the installation: "version", "simd" (the
        instruction set in use) and "memory" (the default budget in bytes).

    Raises:
        OSError: The file cannot be read.
        FormatError: The file is corrupt, fails its checksum, or is in no supported format.
    """
    if path is None:
        return {
            "version": _core.VERSION,
            "simd": _core.get_simd_level(),
            "memory": get_default_memory(),
        }
    path = Path(path)
    job = Job(progress=progress)
    format = detect_model_format(path)
    file_fields: dict[str, Any] = {}
    if format.loader == "fastnlp":
        model = open_model(path, verification_job=job)
        archive = _core.ModelArchive.open(path)
        file_fields = {
            "format_version": archive.format_version,
            "bytes": path.stat().st_size,
            "checksum": f"{archive.checksum():016x}",
        }
    else:
        model = _load_format(path, format, _TextOptions(), job)
    return {
        "kind": model._kind,
        "format": format.name,
        **file_fields,
        **model._get_sizes(),
        "options": model.options,
    }

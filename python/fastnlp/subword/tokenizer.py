"""The subword tokenizer."""

from __future__ import annotations

import functools
import json
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, cast, overload

from .. import _core
from .._internal.formats import detect_tokenizer_format, find_tokenizer_file, is_model_file
from .._internal.hub import download_hub_file
from .._internal.job import Job
from .._internal.sources import Source, Texts, read_texts, resolve_texts
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import get_choices, validate_choice, validate_float, validate_int
from ..messages import Message, Parameter
from ..model import Model, open_model
from .configs import ModelType, TrainingSetup, make_training_setup, validate_special_tokens
from .counts import WordCounts, count_words
from .encoding import EncodeOptions, Encoding, ExtraEncodeOptions, TokenizeOptions, pad_rows
from .formats import ExportFormat, LoadFormat, format_tokenizer, read_tokenizer

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import numpy as np
    from numpy.typing import NDArray

    from .._core._subword import TokenizerConfig, TokenizerEncodeOptions, TokenizerTrainOptions
    from .._internal.specs import SourceSpec
    from ..ragged import Ragged

    type _DenseEncoding = Encoding[NDArray[np.unsignedinteger]]
    type _RaggedEncoding = Encoding[Ragged[np.unsignedinteger]]


class Tokenizer(Model, kind="tokenizer", native=_core.Tokenizer):
    """A BPE, WordPiece or Unigram tokenizer.

    `train` learns one from a corpus, and `load` reads one from a file of fastnlp or another tool.

    Examples:
        >>> import fastnlp
        >>> counts = {"low": 5, "lower": 2, "newest": 6, "widest": 3}
        >>> tokenizer = fastnlp.Tokenizer.train(counts, vocab_size=260)
        >>> tokenizer.tokenize("lowest")
        ['low', 'est']
        >>> tokenizer.encode("lowest")
        [259, 257]
        >>> tokenizer.decode([259, 257])
        'lowest'
    """

    def __init__(self, native: _core.Tokenizer) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source | WordCounts | Mapping[str, int],
        *,
        vocab_size: int = 32000,
        model: ModelType = "bpe",
        pattern: str | None = None,
        lowercase: bool = False,
        special_tokens: Iterable[str] = (),
        min_frequency: int = 0,
        max_token_length: int | None = None,
        base: Tokenizer | None = None,
        memory: ByteSize | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Learns a vocabulary from a corpus or from counts.

        Args:
            source: The corpus, `WordCounts`, or a mapping from texts to their numbers of
                occurrences. A `str` is a path.
            vocab_size: The number of ids, including special tokens. The maximum is 2**24.
            model: "bpe" (over bytes), "char-bpe" (over characters, with an end-of-word suffix),
                "wordpiece" (BERT's conventions, trained by pair frequency like BPE) or "unigram".
            pattern: How "bpe" splits text into words: "gpt2", "gpt4" or a regular expression. None
                means "gpt2".
            lowercase: Whether to lowercase the text. "wordpiece" then strips accents too.
            special_tokens: Tokens that get the first ids, after any that the model requires.
            min_frequency: The minimum count of a token. It does not apply to single characters.
            max_token_length: The maximum length of a token, in bytes for "bpe" and in characters
                otherwise. None means 16 for "unigram", and no limit for the other models.
            base: A BPE tokenizer to continue training. Its ids, normalizer and pre-tokenizer are
                kept. None trains a new tokenizer.
            memory: The memory budget, in bytes or as a size such as "4GB". Beyond it, the rarest
                words are omitted with a notice. None means half of the available memory.
            executor: An executor that counts each file of `source` as a separate task. None counts
                in this process.
            threads: The number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The tokenizer. If the corpus has too few distinct substrings, it has fewer than
            `vocab_size` tokens, and a notice says so.

        Raises:
            ValueError: An option is not valid, or the corpus has no words.
        """
        job = Job(threads, progress, memory)
        if base is None:
            setup = make_training_setup(model, pattern, lowercase, special_tokens)
        elif model != "bpe" or pattern is not None or lowercase:
            raise ValueError(
                Message(
                    t"{Parameter('model')}, {Parameter('pattern')} and {Parameter('lowercase')} "
                    t"cannot be combined with {Parameter('base')}, which determines them"
                )
            )
        else:
            base_config = cast("TokenizerConfig", base._to_archive().get_options())
            setup = TrainingSetup(base_config, validate_special_tokens(special_tokens))
        if max_token_length is not None:
            max_token_length = validate_int("max_token_length", max_token_length, 1)
        options: TokenizerTrainOptions = {
            "vocab_size": validate_int("vocab_size", vocab_size, 1, 2**24),
            "min_frequency": validate_int("min_frequency", min_frequency, 0),
            "max_token_length": max_token_length,
            "special_tokens": setup.special_tokens,
        }
        if isinstance(source, WordCounts):
            counts = source._native
        else:
            counts = count_words(source, setup.config, job, executor)
        native_base = None if base is None else base._native
        return cls(_core.Tokenizer.train(counts, setup.config, native_base, options, job))

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        format: LoadFormat | None = None,
        pattern: str | None = None,
        special_tokens: Mapping[str, int] | None = None,
        lowercase: bool | None = None,
    ) -> Self:
        """Reads a tokenizer from a file of fastnlp or another tool.

        Args:
            path: The file, or a directory that contains one.
            format: "huggingface", "sentencepiece", "vocab.json" (with merges.txt in the same
                directory), "vocab.txt", "tiktoken" or "subword-nmt". None detects the format from
                the name and the contents of the file.
            pattern: How to split text into words: "gpt2", "gpt4" or a regular expression. It is
                required for "tiktoken". For "vocab.json", None means "gpt2".
            special_tokens: For "tiktoken", the id of each special token. None means no special
                tokens.
            lowercase: For "vocab.txt", whether to lowercase the text. None lowercases if the
                vocabulary has no uppercase letters.

        Returns:
            The tokenizer.

        Raises:
            FormatError: The file is corrupt, is not a tokenizer, or has an unsupported component.
            OSError: The file cannot be read.
            ValueError: An option is missing, or does not apply to the format of the file.
        """
        path = find_tokenizer_file(Path(path))
        is_fastnlp_file = is_model_file(path)
        path.stat()  # Raises FileNotFoundError before any error about the format.
        format_name = "fastnlp" if is_fastnlp_file else format or detect_tokenizer_format(path)
        if format_name is None:
            raise _core.FormatError(
                Message(t"{path} is not in a known tokenizer format; pass {Parameter('format')}")
            )
        for name, value, applicable_formats in [
            ("pattern", pattern, ("tiktoken", "vocab.json")),
            ("special_tokens", special_tokens, ("tiktoken",)),
            ("lowercase", lowercase, ("vocab.txt",)),
        ]:
            if value is not None and format_name not in applicable_formats:
                raise ValueError(
                    Message(t"{path} is in {format_name} format, which takes no {Parameter(name)}")
                )
        if is_fastnlp_file:
            if not isinstance(model := open_model(path), cls):
                raise _core.FormatError(f"{path} holds a {type(model).__name__}, not a tokenizer")
            return model
        validate_choice("format", format_name, get_choices(LoadFormat))
        try:
            return cls(read_tokenizer(path, format_name, pattern, special_tokens or {}, lowercase))
        except (_core.FormatError, UnicodeError, json.JSONDecodeError) as error:
            raise _core.FormatError(Message(t"{path}: {error}")) from None

    @classmethod
    def from_hub(cls, name: str, *, revision: str | None = None) -> Self:
        """Downloads and reads the tokenizer.json of a model on huggingface.co.

        Args:
            name: The name of the repository, such as "openai-community/gpt2".
            revision: A branch, tag or commit. None means the default branch.

        Returns:
            The tokenizer.

        Raises:
            ImportError: The `hub` extra is not installed.
            OSError: The file cannot be downloaded.
        """
        return cls.load(download_hub_file(name, "tokenizer.json", revision))

    @property
    def vocab_size(self) -> int:
        """The highest id plus one."""
        return self._native.vocab_size

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """The token of each id. Byte-level BPE shows bytes as characters, such as Ġ for a space."""
        return tuple(self._native.list_tokens())

    @property
    def merges(self) -> list[tuple[str, str]]:
        """The left and the right token of each BPE merge, in order. Other models have none."""
        return self._native.list_merges()

    @property
    def special_tokens(self) -> dict[str, int]:
        """The id of each special token."""
        return {
            token["content"]: token["id"]
            for token in self.options["added_tokens"]
            if token["special"]
        }

    def token_to_id(self, token: str) -> int:
        """Looks up the id of a token.

        Args:
            token: The token, as it appears in `vocabulary`.

        Returns:
            The id.

        Raises:
            KeyError: `token` is not in the vocabulary.
        """
        if (id := self._native.get_id(token)) is None:
            raise KeyError(token)
        return id

    @overload
    def encode(  # type: ignore[overload-overlap]
        self,
        text: str,
        *,
        add_special_tokens: bool = ...,
        parse_special: bool = ...,
        **options: Unpack[ExtraEncodeOptions],
    ) -> list[int]: ...
    @overload
    def encode(
        self,
        text: Texts,
        *,
        add_special_tokens: bool = ...,
        parse_special: bool = ...,
        **options: Unpack[ExtraEncodeOptions],
    ) -> Ragged[np.uint32]: ...
    def encode(
        self,
        text: Source,
        *,
        add_special_tokens: bool = True,
        parse_special: bool = False,
        **options: Unpack[ExtraEncodeOptions],
    ) -> list[int] | Ragged[np.uint32]:
        """Converts a text, or each record of a source, to token ids.

        Args:
            text: One text as a `str`, or a source. Pass a file as a `Path` or a `Corpus`.
            add_special_tokens: Whether to add the special tokens of the tokenizer's template, such
                as [CLS] and [SEP].
            parse_special: Whether a special token that appears in the text is encoded as that
                token. If false, it is encoded as ordinary text.
            **options: `max_length` truncates each record to that many ids, including special
                tokens. `dropout` is the probability that BPE skips each merge, and `seed` makes
                those choices reproducible. `threads` is the number of threads, by default one for
                each core. `progress` turns the progress bar on or off.

        Returns:
            A list of ids for a `str`, and otherwise a `Ragged` with a row for each record.

        Raises:
            ValueError: `max_length` is less than the number of special tokens, or `dropout` is
                used with a model other than BPE.
        """
        if not options:
            ids = self._native.encode_short_text(text, add_special_tokens, parse_special)
            if ids is not None:
                return ids
        from ..ragged import Ragged

        sources = resolve_texts(text)
        native_options, job = self._prepare_encoding(add_special_tokens, parse_special, **options)
        rows = Ragged(*self._native.encode(sources, native_options, job))
        return rows.tolist()[0] if isinstance(text, str) else rows

    def stream(
        self,
        texts: Source,
        callback: Callable[[Ragged[np.uint32]], object],
        **options: Unpack[EncodeOptions],
    ) -> None:
        """Encodes a source in constant memory, one batch of records at a time.

        Args:
            texts: The source. A `str` is one text.
            callback: Called with the ids of each batch, in order, as a `Ragged`.
            **options: The keyword options of `encode`.
        """
        self._stream_sources(options, resolve_texts(texts), callback)

    def encode_to(
        self,
        source: Source,
        output_directory: StrPath,
        *,
        shard_tokens: int = 100_000_000,
        separator: str | None = None,
        executor: Executor | None = None,
        **options: Unpack[EncodeOptions],
    ) -> list[Path]:
        """Writes the ids of a corpus as NumPy shards.

        Each shard, such as `00000.ids.npy`, is a flat array for `np.load(..., mmap_mode="r")`. Its
        dtype is `uint16` if every id fits, and `uint32` otherwise. `00000.offsets.npy` has the
        boundaries of its records.

        Args:
            source: The corpus. A `str` is a path.
            output_directory: The directory to create. It is created atomically.
            shard_tokens: The maximum number of ids in a shard. A longer record gets its own shard.
            separator: A token to append to each record. None appends nothing.
            executor: An executor that encodes each file of `source` as a separate task. Each file
                then starts a new shard. None encodes in this process.
            **options: The keyword options of `encode`.

        Returns:
            The paths of the `.ids.npy` files, in order.

        Raises:
            FileExistsError: `output_directory` already has files.
            ValueError: `separator` is not a token, or another option is not valid.
        """
        from .shards import ShardLayout, write_shards

        separator_id = None if separator is None else self._native.get_id(separator)
        if separator is not None and separator_id is None:
            raise ValueError(Message(t"{Parameter('separator', separator)} is not a token"))
        max_tokens = validate_int("shard_tokens", shard_tokens, 1)
        layout = ShardLayout(self.vocab_size, max_tokens, separator_id)
        encode = functools.partial(self._stream_sources, options)
        return write_shards(encode, source, Path(output_directory), layout, executor)

    def tokenize(
        self, text: str, *, add_special_tokens: bool = False, **options: Unpack[TokenizeOptions]
    ) -> list[str]:
        """Converts a text to token strings.

        Args:
            text: The text.
            add_special_tokens: Whether to add the special tokens of the tokenizer's template.
            **options: The other keyword options of `encode`.

        Returns:
            The tokens, as they appear in `vocabulary`.
        """
        ids = self.encode(text, add_special_tokens=add_special_tokens, **options)
        return [self.vocabulary[id] for id in ids]

    @overload
    def annotate(  # type: ignore[overload-overlap]
        self,
        text: str,
        pair: str | None = ...,
        *,
        padding: bool | int = ...,
        pad_token: str | None = ...,
        **options: Unpack[EncodeOptions],
    ) -> _DenseEncoding: ...
    @overload
    def annotate(
        self,
        text: Texts,
        pair: Source | None = ...,
        *,
        padding: Literal[False] = ...,
        pad_token: str | None = ...,
        **options: Unpack[EncodeOptions],
    ) -> _RaggedEncoding: ...
    @overload
    def annotate(
        self,
        text: Texts,
        pair: Source | None = ...,
        *,
        padding: Literal[True],
        pad_token: str | None = ...,
        **options: Unpack[EncodeOptions],
    ) -> _DenseEncoding: ...
    @overload
    def annotate(
        self,
        text: Texts,
        pair: Source | None = ...,
        *,
        padding: int,
        pad_token: str | None = ...,
        **options: Unpack[EncodeOptions],
    ) -> _DenseEncoding | _RaggedEncoding: ...
    def annotate(
        self,
        text: Source,
        pair: Source | None = None,
        *,
        padding: bool | int = False,
        pad_token: str | None = None,
        **options: Unpack[EncodeOptions],
    ) -> Encoding[Any]:
        """Encodes texts or pairs of texts, with type ids, character offsets and an attention mask.

        Args:
            text: One text as a `str`, or a source.
            pair: The second text of each pair, or None for single texts. With `max_length`, the
                longer text of a pair is truncated first.
            padding: True pads each record to the longest one, and an integer pads to that length.
            pad_token: The token to pad with. None means [PAD] or <pad>.
            **options: The keyword options of `encode`.

        Returns:
            An `Encoding`. Its fields are `Ragged` for a source without `padding`, and NumPy arrays
            otherwise.

        Raises:
            ValueError: `text` and `pair` have different lengths, a record is longer than
                `padding`, or the padding token is not in the vocabulary.
        """
        import numpy as np

        from ..ragged import Ragged

        columns = [
            read_texts(resolve_texts(source), Job(progress=False))
            for source in (text, pair)
            if source is not None
        ]
        if len(columns[0]) != len(columns[-1]):
            raise ValueError(
                Message(
                    t"there are {len(columns[0])} texts, but {Parameter('pair')} has "
                    t"{len(columns[1])}"
                )
            )
        arrays = self._native.annotate(columns, *self._prepare_encoding(**options))
        row_offsets = arrays["row_offsets"]
        ids = Ragged(arrays["ids"], row_offsets)
        fields: dict[str, Any] = {
            "ids": ids,
            "type_ids": Ragged(arrays["type_ids"], row_offsets),
            "offsets": Ragged(arrays["char_offsets"].reshape(-1, 2), row_offsets),
            "attention_mask": Ragged(np.ones_like(arrays["type_ids"]), row_offsets),
        }
        if padding:
            width = _resolve_padded_width(padding, int(ids.lengths.max(initial=0)))
            pad_id = self._find_pad_id(pad_token)
            fields = {
                name: pad_rows(rows, width, pad_id if name == "ids" else 0)
                for name, rows in fields.items()
            }
        if isinstance(text, str):
            fields = {name: rows[0] for name, rows in fields.items()}
        return Encoding(**fields)

    @overload
    def decode(
        self,
        ids: Sequence[int] | np.ndarray[tuple[int], np.dtype[np.integer]],
        *,
        skip_special_tokens: bool = ...,
        threads: int | None = ...,
    ) -> str: ...
    @overload
    def decode(
        self,
        ids: Ragged[Any]
        | Sequence[Sequence[int] | NDArray[np.integer]]
        | np.ndarray[tuple[int, int], np.dtype[np.integer]],
        *,
        skip_special_tokens: bool = ...,
        threads: int | None = ...,
    ) -> list[str]: ...
    def decode(
        self, ids: Any, *, skip_special_tokens: bool = False, threads: int | None = None
    ) -> str | list[str]:
        """Converts token ids to text.

        Args:
            ids: The ids of one text, or a `Ragged`, array or list with a row for each text.
            skip_special_tokens: Whether to omit special tokens from the text.
            threads: The number of threads for a `Ragged` of `uint32`. None uses every core.

        Returns:
            The text, or a list with the text of each row.

        Raises:
            ValueError: An id has no token.
        """
        is_ragged = hasattr(ids, "offsets")
        try:
            if not (is_ragged or (len(ids) and hasattr(ids[0], "__len__"))):
                id_list = ids.tolist() if hasattr(ids, "tolist") else ids
                return self._native.decode(id_list, skip_special_tokens)
            if not is_ragged or ids.values.dtype != "uint32":
                return [self.decode(row, skip_special_tokens=skip_special_tokens) for row in ids]
        except OverflowError:
            raise ValueError(f"token ids must be from 0 to {self.vocab_size - 1}") from None
        return self._native.decode_rows(
            ids.values.ravel(), ids.offsets.astype("uintp"), skip_special_tokens, Job(threads)
        )

    def export(self, path: StrPath, format: ExportFormat = "huggingface") -> None:
        """Atomically writes the tokenizer in another tool's format.

        Args:
            path: The file to write.
            format: "huggingface" (tokenizer.json), "tiktoken", "subword-nmt" or "vocab.txt".

        Raises:
            ValueError: `format` is unknown, or the other tool would compute different tokens.
        """
        validate_choice("format", format, get_choices(ExportFormat))
        _core.write_atomically(path, format_tokenizer(self._native, self.options, format).encode())

    def __eq__(self, other: object) -> bool:
        """Compares the configuration, the vocabulary, the merges and the scores."""
        return self._native == other._native if isinstance(other, Tokenizer) else NotImplemented

    def __hash__(self) -> int:
        """Returns a hash that is consistent with equality."""
        return self.vocab_size

    def __repr__(self) -> str:
        """Returns a summary with the model type and the vocabulary size."""
        return f"<Tokenizer: {self.options['model']['type']}, {self.vocab_size:,} tokens>"

    def _prepare_encoding(
        self,
        add_special_tokens: bool = True,
        parse_special: bool = False,
        *,
        max_length: int | None = None,
        dropout: float = 0,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> tuple[TokenizerEncodeOptions, Job]:
        """Validates the options of `encode`, and returns the core's options and the job."""
        options: TokenizerEncodeOptions = {
            "add_special_tokens": bool(add_special_tokens),
            "parse_special": bool(parse_special),
        }
        if max_length is not None:
            options["max_length"] = validate_int("max_length", max_length, 0)
        if dropout:
            if (model_type := self.options["model"]["type"]) != "BPE":
                raise ValueError(
                    Message(t"{Parameter('dropout')} needs a BPE tokenizer, not {model_type}")
                )
            options["dropout"] = {
                "seed": random.getrandbits(63) if seed is None else validate_int("seed", seed, 0),
                "probability": validate_float("dropout", dropout, max_value=1),
            }
        return options, Job(threads, progress)

    def _stream_sources(
        self,
        options: EncodeOptions,
        sources: Iterable[SourceSpec],
        callback: Callable[[Ragged[np.uint32]], object],
    ) -> None:
        from ..ragged import Ragged

        native_options, job = self._prepare_encoding(**options)
        self._native.stream(
            sources, native_options, lambda values, offsets: callback(Ragged(values, offsets)), job
        )

    def _find_pad_id(self, pad_token: str | None) -> int:
        candidates = [pad_token] if pad_token else ["[PAD]", "<pad>"]
        for token in candidates:
            if (id := self._native.get_id(token)) is not None:
                return id
        raise ValueError(
            Message(
                t"{Parameter('padding')} needs a {Parameter('pad_token')} that is in the "
                t"vocabulary, which has no {' or '.join(map(repr, candidates))}"
            )
        )

    def _get_sizes(self) -> dict[str, Any]:
        return {"tokens": self.vocab_size}


def _resolve_padded_width(padding: bool | int, max_row_length: int) -> int:
    width = max_row_length if padding is True else validate_int("padding", padding, 1)
    if width < max_row_length:
        raise ValueError(
            Message(
                t"{Parameter('padding')} is {width}, but a record has {max_row_length} ids; "
                t"add {Parameter('max_length')}"
            )
        )
    return width

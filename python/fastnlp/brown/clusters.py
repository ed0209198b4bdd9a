"""Brown clusters: a binary tree over the vocabulary."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from .. import _core
from .._internal.formats import match_cluster_row
from .._internal.job import Job
from .._internal.sources import Source, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_choice, validate_int
from .._preprocessor import TokenizerOption, make_preprocessor
from ..corpus import Corpus
from ..messages import Message, Parameter
from ..model import Model

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .._core._brown import BrownOptions, ClusterRow


class Merge(NamedTuple):
    """A merge of two clusters.

    Attributes:
        left: The most frequent word of the merged cluster.
        right: The most frequent word of the cluster that does not contain `left`.
        loss: The mutual information that the merge lost, in nats.
    """

    left: str
    right: str
    loss: float


class BrownClusters(Model, kind="brown-clusters", native=_core.Clusters):
    """A hierarchical clustering of words.

    Each cluster is a leaf of a binary tree, and is identified by the bit string of its path from
    the root. `clusters[word]` returns that string.

    Args:
        native: The extension's model. Use `train`, `from_paths` or `fastnlp.load` instead.

    Examples:
        >>> import fastnlp
        >>> texts = ["the cat runs", "a dog runs", "the dog sleeps", "a cat sleeps"] * 10
        >>> clusters = fastnlp.BrownClusters.train(texts, clusters=3)
        >>> clusters.members(clusters["cat"])
        ['cat', 'dog']
    """

    def __init__(self, native: _core.Clusters) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        clusters: int = 1000,
        min_count: int = 1,
        exchange: int = 0,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Clusters words greedily, to maximize the mutual information of adjacent clusters.

        Args:
            source: The corpus. Its records are concatenated into one text. A `str` is a path.
            clusters: The number of clusters, from 1 to 20,000. If the corpus has fewer words, each
                word is a cluster.
            min_count: Words with fewer occurrences get no cluster, and their bigrams are ignored.
            exchange: The maximum number of passes that move each word to its best cluster before
                the tree is built.
            tokenizer: How text is split into tokens: "whitespace", "words", "chars" or a
                `Tokenizer`.
            lowercase: Whether words are lowercased.
            memory: The memory budget, in bytes or as a size such as "4GB". None allows half of the
                physical memory.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The clusters.

        Raises:
            ValueError: No word has `min_count` occurrences, an option is out of range, or `memory`
                is too small.
        """
        options: BrownOptions = {
            "clusters": validate_int("clusters", clusters, 1, _core.MAX_CLUSTERS),
            "min_count": validate_int("min_count", min_count, 1),
            "exchange": validate_int("exchange", exchange, 0, 10_000),
        }
        preprocessor = make_preprocessor(tokenizer, lowercase)
        job = Job(threads, progress, memory)
        return cls(
            _core.Clusters.train(resolve_training_corpus(source), preprocessor, options, job)
        )

    @classmethod
    def from_paths(
        cls,
        path: StrPath,
        *,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        encoding: str | None = None,
    ) -> Self:
        """Reads a `paths` file, as Liang's `wcluster` writes it.

        Args:
            path: A file with a bit string, a word and a count on each line.
            tokenizer: How text is split into tokens: "whitespace", "words", "chars" or a
                `Tokenizer`.
            lowercase: Whether words are lowercased.
            encoding: The file's encoding. None selects UTF-8, unless there is a byte order mark.

        Returns:
            The clusters. They have no `merges` and no `mutual_information`.

        Raises:
            FormatError: A line is malformed or repeats a word, or the file is empty.
        """
        rows: dict[str, ClusterRow] = {}
        lines = map(str, Corpus(path, format="lines", encoding=encoding))
        for line_number, line in enumerate(lines, 1):
            match = match_cluster_row(line)
            if match and match[2] not in rows:
                rows[match[2]] = {"path": match[1], "word": match[2], "count": int(match[3])}
            elif line.strip():
                problem = "repeats a word" if match else "is not bits, a word and a count"
                raise _core.FormatError(f"{path}, line {line_number}: {line[:60]!r} {problem}")
        if not rows:
            raise _core.FormatError(f"{path} has no clusters")
        preprocessor = make_preprocessor(tokenizer, lowercase)
        return cls(_core.Clusters.from_rows(list(rows.values()), preprocessor))

    @functools.cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """The words, by descending count."""
        return tuple(self._native.get_vocabulary())

    @functools.cached_property
    def counts(self) -> NDArray[np.uint64]:
        """The number of occurrences of each word of `vocabulary`."""
        return _as_array(self._native.get_counts())

    @functools.cached_property
    def paths(self) -> tuple[str, ...]:
        """The bit strings of the clusters, in sorted order."""
        return tuple(self._native.get_paths())

    @property
    def mutual_information(self) -> float | None:
        """The mutual information of adjacent clusters in nats, or None for imported clusters."""
        value: float | None = self.options["mutual_information"]
        return value

    @property
    def merges(self) -> list[Merge]:
        """All merges in the order of training. The last `len(paths) - 1` built the tree."""
        rows = _as_array(self._native.get_merges()).reshape(-1, 3)
        word_ids = rows[:, :2]
        if word_ids.max(initial=0) >= len(self):
            raise _core.FormatError("the model file is damaged; copy or train it again")
        losses = rows[:, 2].view("f4").tolist()
        return [
            Merge(self.vocabulary[left], self.vocabulary[right], loss)
            for (left, right), loss in zip(word_ids.tolist(), losses, strict=True)
        ]

    def __len__(self) -> int:
        """Returns the number of words."""
        return len(self.counts)

    def __iter__(self) -> Iterator[str]:
        """Iterates over `vocabulary`."""
        return iter(self.vocabulary)

    def __contains__(self, word: str) -> bool:
        """Returns whether `word` has a cluster."""
        return self._native.find_leaf(word) is not None

    def __getitem__(self, word: str) -> str:
        """Returns the bit string of the cluster of `word`, or raises `KeyError`."""
        if (leaf := self._native.find_leaf(word)) is None:
            raise KeyError(f"{word!r} has no cluster")
        return self.paths[leaf]

    def prefix(self, word: str, depth: int) -> str:
        """Returns the start of the bit string of a word's cluster.

        Args:
            word: The word to look up.
            depth: The maximum number of bits.

        Returns:
            The first `depth` bits, or all bits if there are fewer.

        Raises:
            KeyError: `word` has no cluster.
        """
        return self[word][: validate_int("depth", depth, 0)]

    def members(self, bits: str) -> list[str]:
        """Lists the words of a subtree.

        Args:
            bits: A prefix of bit strings. The empty string selects all words.

        Returns:
            The words whose cluster starts with `bits`, by descending count.

        Raises:
            ValueError: `bits` is not a string of zeros and ones.
        """
        import numpy as np

        if not isinstance(bits, str) or bits.strip("01"):
            raise ValueError(
                Message(
                    t"{Parameter('bits')}: {bits!r} is not a bit string; "
                    t"use clusters[word] to get that of a word"
                )
            )
        is_in_subtree = np.array([path.startswith(bits) for path in self.paths])
        return [self.vocabulary[word_id] for word_id in np.flatnonzero(is_in_subtree[self._leaves])]

    def flat(self, k: int | None = None) -> dict[str, int]:
        """Cuts the tree into a flat clustering.

        The `k` clusters are those before the last `k - 1` merges. An imported tree has no merge
        order, so it is cut by depth.

        Args:
            k: The number of clusters, from 1 to `len(paths)`. None selects all clusters.

        Returns:
            The zero-based cluster index of each word. With all clusters, it indexes `paths`.

        Raises:
            ValueError: `k` is out of range.
        """
        k = len(self.paths) if k is None else validate_int("k", k, 1, len(self.paths))
        leaf_to_cluster = (self._splits < k).cumsum() - 1
        return dict(zip(self.vocabulary, leaf_to_cluster[self._leaves].tolist(), strict=True))

    def cut(self, k: int | None = None) -> dict[str, list[str]]:
        """Lists the clusters of `flat(k)`.

        Args:
            k: The number of clusters, from 1 to `len(paths)`. None selects all clusters.

        Returns:
            The words of each cluster by descending count, under the cluster's bit string. The
            clusters are in the order of their indices.

        Raises:
            ValueError: `k` is out of range.
        """
        members: dict[int, list[str]] = {}
        for word, cluster in self.flat(k).items():
            members.setdefault(cluster, []).append(word)
        first_leaves = [leaf for leaf, split in enumerate(self._splits) if split < len(members)]
        leaf_ranges = itertools.pairwise([*first_leaves, len(self.paths)])
        prefixes = (os.path.commonprefix(self.paths[start:end]) for start, end in leaf_ranges)  # noqa: RUF071
        return {bits: members.get(cluster, []) for cluster, bits in enumerate(prefixes)}

    def export(self, path: StrPath, format: Literal["paths"] = "paths") -> None:
        """Writes a line per word, with its bit string, the word and its count between tabs.

        Args:
            path: The output file.
            format: "paths", the format of Liang's `wcluster`.

        Raises:
            ValueError: `format` is not supported, or a word contains a tab or a line feed.
        """
        validate_choice("format", format, ("paths",))
        if any(re.search(r"[\t\n]", word) for word in self.vocabulary):
            raise ValueError("a word has a tab or a line feed, which a paths file cannot represent")
        leaves = self._leaves.tolist()
        counts = self.counts.tolist()
        lines = (
            f"{self.paths[leaves[word_id]]}\t{self.vocabulary[word_id]}\t{counts[word_id]}\n"
            for word_id in sorted(range(len(self)), key=leaves.__getitem__)
        )
        _core.write_atomically(path, "".join(lines).encode())

    def __repr__(self) -> str:
        """Returns the numbers of words and clusters."""
        return "<BrownClusters: {words:,} words in {clusters:,} clusters>".format(
            **self._get_sizes()
        )

    @functools.cached_property
    def _leaves(self) -> NDArray[np.uint32]:
        """The index in `paths` of each word's cluster."""
        return _as_array(self._native.get_leaves())

    @functools.cached_property
    def _splits(self) -> NDArray[np.uint32]:
        """For each leaf, the rank from the root of the split before it. The first leaf has 0."""
        return _as_array(self._native.get_splits())

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": len(self), "clusters": len(self.paths)}


def _as_array(view: _core.ArrayView) -> NDArray[Any]:
    import numpy as np

    return np.asarray(view)

"""Type aliases that appear in the signatures of several families."""

import os
from typing import Literal

type StrPath = str | os.PathLike[str]
#: A built-in way to split text into tokens.
type TokenizerName = Literal["whitespace", "words", "chars"]
#: The format of a corpus file.
type CorpusFormat = Literal["lines", "jsonl", "csv", "tsv", "parquet", "documents"]
#: How a reader handles an invalid record.
type ErrorPolicy = Literal["strict", "replace", "skip"]
#: A number of bytes, or a size such as "500MB".
type ByteSize = int | str

"""Static checks of the public types. mypy checks this file; it is never run."""

from typing import Any, assert_type

from numpy.typing import NDArray

import fastnlp
from fastnlp.pipeline import Duplicates, Label, Perplexity, Summary


def check_result_types() -> None:
    pipeline = fastnlp.Pipeline([Label("lid.bin", keep="en", at_least=0.5), Duplicates()])
    assert_type(pipeline.run("a.jsonl", output_directory="clean"), Summary)
    assert_type(pipeline.scores(["a text"]), dict[str, NDArray[Any]])
    assert_type(fastnlp.select("a.txt", "chosen", like="b.txt", count=1, method="dsir"), Summary)


def check_rejected_calls() -> None:
    Label("lid.bin", preset="cc-net")  # type: ignore[arg-type]
    Perplexity("lm", percentile=30)  # type: ignore[arg-type]
    Perplexity("lm", maximum=300)  # type: ignore[call-arg]
    fastnlp.select("a.txt", "chosen", like="b.txt", method="moore")  # type: ignore[arg-type]

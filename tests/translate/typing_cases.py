"""Checked by mypy, and never run. A `type: ignore` marks a call that must be rejected."""

from pathlib import Path
from typing import assert_type

import fastnlp

pairs = [("ein hund", "a dog")]
model = fastnlp.NoisyChannel.train(pairs, symmetrize="intersection")
assert_type(model.translate("ein hund", beam=5), str)
assert_type(model.translate(["ein hund"], threads=1), list[str])
assert_type(model.translate(Path("test.de")), list[str])
assert_type(model.n_best("ein hund")[0].spans, list[tuple[int, int]])
assert_type(model.with_weights(words=0.5), fastnlp.NoisyChannel)

fastnlp.NoisyChannel.train(pairs, symmetrize="grow")  # type: ignore[arg-type]
model.evaluate(pairs, tokenize="moses")  # type: ignore[arg-type]
model.translate("ein hund", beam_size=5)  # type: ignore[call-overload]
model.with_weights(length=1)  # type: ignore[call-arg]

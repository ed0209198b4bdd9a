"""Static typing checks. mypy reads this file, and pytest does not run it."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fastnlp
from fastnlp.neural import Attention, Epoch

lm = fastnlp.NeuralLM.train(["a"], architecture="gru", optimizer="sgd", precision="float32")
assert_type(lm, fastnlp.NeuralLM)
assert_type(lm.history, list[Epoch])
fastnlp.NeuralLM.train(["a"], architecture="cnn")  # type: ignore[arg-type]
fastnlp.NeuralLM.train(["a"], optimizer="adam")  # type: ignore[arg-type]
fastnlp.NeuralLM.train(["a"], epoch=1)  # type: ignore[call-arg]
fastnlp.NeuralLM.load("gpt2", precision="int8")  # type: ignore[arg-type]

translator = fastnlp.Seq2Seq.train([("a", "b")], attention="dot")
assert_type(translator.attention("a"), Attention)
fastnlp.Seq2Seq.train([("a", "b")], attention="linear")  # type: ignore[arg-type]

bert = fastnlp.Bert.load("directory")
assert_type(bert.token_vectors("a"), NDArray[np.float32])
assert_type(bert.token_vectors(["a"]), fastnlp.Ragged[np.float32])
classifier: fastnlp.Classifier = bert.finetune(["a", "b"], ["x", "y"])
tagger: fastnlp.Tagger = bert.finetune([[("a", "x")]], task="tag")
bert.finetune(["a"], ["x"], task="rank")  # type: ignore[call-overload]
fastnlp.Elmo.train(["a"], tokenizer="chars")  # type: ignore[arg-type]

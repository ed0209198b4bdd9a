"""Translation: beam search against PyTorch with the same weights, and quality on Multi30k."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import fastnlp
from harness import Workload, compare_with_module, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]


def load_multi30k(data: GetDataPath, part: str) -> fastnlp.Bitext:
    return fastnlp.Bitext(data(f"mt/multi30k.{part}.de"), data(f"mt/multi30k.{part}.en"))


class TorchTransformer:
    """fastnlp's Transformer, built from PyTorch's functions, with padding and a key-value cache."""

    def __init__(self, model: fastnlp.Seq2Seq) -> None:
        import torch

        from fastnlp.neural.layers import make_sinusoidal_positions

        self.torch = torch
        self.functions = torch.nn.functional
        self.options = model.options
        self.weights = {
            name: torch.tensor(array.T.copy() if name.endswith("weight") else array.copy())
            for name, array in model.weights.items()
        }
        self.positions = torch.tensor(
            make_sinusoidal_positions(np.arange(1000), self.options["dim"]).data
        )

    def linear(self, x: Any, name: str) -> Any:
        return self.functions.linear(
            x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        )

    def norm(self, x: Any, name: str) -> Any:
        gain, bias = self.weights[f"{name}.gain"], self.weights[f"{name}.bias"]
        return self.functions.layer_norm(x, gain.shape, gain, bias)

    def split(self, x: Any, parts: int) -> Any:
        return x.unflatten(-1, (parts, self.options["heads"], -1)).permute(2, 0, 3, 1, 4)

    def attend(self, name: str, *parts: Any, **options: Any) -> Any:
        context = self.functions.scaled_dot_product_attention(*parts, **options)
        return self.linear(context.transpose(1, 2).flatten(2), f"{name}.mix")

    def feed_forward(self, x: Any, name: str) -> Any:
        y = self.functions.gelu(
            self.linear(self.norm(x, f"{name}.norm2"), f"{name}.up"), approximate="tanh"
        )
        return x + self.linear(y, f"{name}.down")

    def encode(self, ids: Any, mask: Any) -> list[Any]:
        x = self.weights["embedding"][ids] + self.positions[: ids.shape[1]]
        layers = self.options["layers"]
        for name in (f"encoder.{layer}" for layer in range(layers)):
            parts = self.split(self.linear(self.norm(x, f"{name}.norm1"), f"{name}.qkv"), 3)
            x = self.feed_forward(x + self.attend(name, *parts, attn_mask=mask), name)
        x = self.norm(x, "encoder.last")
        return [
            self.split(self.linear(x, f"decoder.{layer}.source.memory"), 2).contiguous()
            for layer in range(layers)
        ]

    def decode(self, ids: Any, memories: list[Any], mask: Any, kv_caches: list[Any]) -> Any:
        """Returns log probabilities. With nonempty `kv_caches`, `ids` has one token per row."""
        start = kv_caches[0].shape[3] if kv_caches else 0
        x = self.weights["embedding"][ids] + self.positions[start : start + ids.shape[1]]
        for layer, memory in enumerate(memories):
            name = f"decoder.{layer}"
            parts = self.split(self.linear(self.norm(x, f"{name}.norm1"), f"{name}.qkv"), 3)
            kv_caches[layer : layer + 1] = [
                self.torch.cat([kv_caches[layer], parts[1:]], 3) if start else parts[1:]
            ]
            x = x + self.attend(name, parts[0], *kv_caches[layer], is_causal=not start)
            y = self.linear(self.norm(x, f"{name}.source.norm"), f"{name}.source.query")
            x = x + self.attend(f"{name}.source", *self.split(y, 1), *memory, attn_mask=mask)
            x = self.feed_forward(x, name)
        x = self.norm(x, "decoder.last")
        return self.functions.linear(
            x, self.weights["embedding"], self.weights["output.bias"]
        ).log_softmax(-1)

    def search(self, rows: list[list[int]], boundary_id: int, beam: int) -> list[list[int]]:
        from fastnlp.neural.models.seq2seq.beam_search import beam_search

        torch = self.torch
        kv_caches = []
        padded = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor([*row, boundary_id]) for row in rows], True, -1
        )
        mask = (padded >= 0)[:, None, None]
        memories = self.encode(padded.clamp(0), mask)

        def decode_step(sentences: Any, parents: Any, ids: Any) -> Any:
            source_indices = torch.tensor(sentences)
            ids = torch.tensor(ids.astype(np.int64))[:, None]
            kv_caches[:] = [cache.index_select(1, torch.tensor(parents)) for cache in kv_caches]
            active_memories = [memory.index_select(1, source_indices) for memory in memories]
            best = self.decode(ids, active_memories, mask[source_indices], kv_caches)[:, 0].topk(
                beam
            )
            return best.indices.numpy(), best.values.numpy()

        max_lengths = np.array([3 * len(row) + 10 for row in rows])
        return [
            hypothesis.ids
            for hypothesis in beam_search(decode_step, max_lengths, boundary_id, beam, 1)
        ]


def test_gradients_match_pytorch(data: GetDataPath) -> None:
    from fastnlp.neural.autograd import Batch, Tape

    torch = pytest.importorskip("torch")
    model = fastnlp.Seq2Seq.train(
        load_multi30k(data, "val"), dim=40, vocab_size=500, epochs=1, precision="float32"
    )
    peer = TorchTransformer(model)
    tape = Tape(loss_weight=1)
    boundary_id = model.tokenizer.vocab_size
    ids = np.random.default_rng(0).integers(boundary_id, size=(2, 3, 9))
    model._score_pairs(
        tape,
        model._weights,
        *(Batch(side.ravel().astype(np.uint32), np.full(3, 9)) for side in ids),
        0.1,
    )
    tape.backward()
    for parameter in peer.weights.values():
        parameter.requires_grad_()
    source, target = torch.tensor(
        np.pad(ids, [(0, 0), (0, 0), (1, 1)], constant_values=boundary_id)
    )
    scores = peer.decode(target[:, :-1], peer.encode(source[:, 1:], None), None, []).flatten(0, 1)
    peer.functions.cross_entropy(
        scores, target[:, 1:].flatten(), reduction="sum", label_smoothing=0.1
    ).backward()
    for name, parameter in peer.weights.items():
        expected = parameter.grad.numpy().T if name.endswith("weight") else parameter.grad.numpy()
        np.testing.assert_allclose(model._weights[name].gradient, expected, rtol=1e-3, atol=1e-4)


def prepare_search(tool: str, path: Path, sources: Path, targets: Path, beam: int) -> Workload:
    import sacrebleu

    model = fastnlp.load(path)
    texts = read_lines(sources)

    def format_bleu(translations: list[str]) -> str:
        scores = sacrebleu.corpus_bleu(
            translations, [read_lines(targets)], force=True, tokenize="none"
        )
        return f"BLEU {scores.score:.1f}"

    if tool == "fastnlp":
        return Workload(lambda: model.translate(texts, beam=beam), format_bleu)
    peer = TorchTransformer(model)

    @peer.torch.inference_mode()
    def translate_texts() -> list[str]:
        rows = model.tokenizer.encode([f" {text}" for text in texts]).tolist()
        translations = {}
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        batch_size = 320 // beam
        for batch in (
            order[index : index + batch_size] for index in range(0, len(order), batch_size)
        ):
            best = peer.search([rows[index] for index in batch], model.tokenizer.vocab_size, beam)
            translations.update(zip(batch, best, strict=True))
        return [model.tokenizer.decode(translations[index]).strip() for index in range(len(rows))]

    return Workload(translate_texts, format_bleu)


@pytest.fixture(scope="module")
def get_model_path(data: GetDataPath, pytestconfig: pytest.Config) -> Callable[..., Path]:
    """Returns a function that trains a model with the defaults, and keeps it in pytest's cache."""

    def train_or_reuse(architecture: str = "transformer", attention: str = "dot") -> Path:
        file = pytestconfig.cache.mkdir("multi30k") / f"{architecture}-{attention}"
        if not file.exists():
            start_time = time.perf_counter()
            options = {"architecture": architecture, "attention": attention}
            fastnlp.Seq2Seq.train(
                load_multi30k(data, "train"), validation=load_multi30k(data, "val"), **options
            ).save(file)
            print(f"trained in {time.perf_counter() - start_time:.0f} s")
        return file

    return train_or_reuse


@pytest.mark.parametrize("beam", [1, 5])
def test_search(
    compare_benchmark: CompareBenchmark,
    data: GetDataPath,
    get_model_path: Callable[..., Path],
    beam: int,
) -> None:
    arguments = [get_model_path(), *load_multi30k(data, "test2016").paths, beam]
    compare_with_module(
        compare_benchmark,
        "translating with a Transformer",
        f"de-en with a beam of {beam}",
        prepare_search,
        "torch",
        arguments,
        target=2,
        rounds=1,
    )


@pytest.mark.parametrize("network", ["transformer dot", "lstm dot", "lstm none"])
def test_bleu(
    data: GetDataPath,
    get_model_path: Callable[..., Path],
    network: str,
    capsys: pytest.CaptureFixture[str],
) -> None:
    """Prints the figures of docs/translation.md."""
    with capsys.disabled():
        model = fastnlp.load(get_model_path(*network.split()))
        for beam in (1, 5):
            print(
                network,
                beam,
                model.evaluate(load_multi30k(data, "test2016"), beam=beam, tokenize="none"),
            )

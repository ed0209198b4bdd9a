"""Neural language models against PyTorch and transformers, on the same batches."""

import importlib.util
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from cpuinfo import get_cpu_info

import fastnlp
from harness import Workload, compare_with_module, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]
VOCAB_SIZE = 8000
DIM = 256
BATCH_SIZE = 32
SEQUENCE_LENGTH = 64


def make_torch_network(architecture: str, vocab_size: int, dim: int = DIM) -> Any:
    """Returns fastnlp's default network, built from PyTorch's layers."""
    import torch
    from torch import nn

    class TorchNetwork(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embedding, self.positions = (
                nn.Embedding(vocab_size, dim),
                nn.Embedding(SEQUENCE_LENGTH, dim),
            )
            self.bias, self.last = nn.Parameter(torch.zeros(vocab_size)), nn.LayerNorm(dim)
            for table in (self.embedding, self.positions):
                nn.init.normal_(table.weight, std=0.05)
            if architecture == "transformer":
                gelu = nn.GELU("tanh")
                layer = nn.TransformerEncoderLayer(
                    dim, 4, 4 * dim, 0, gelu, batch_first=True, norm_first=True
                )
                # PyTorch's fused path for inference would use the exact GELU.
                layer.activation_relu_or_gelu = 0
                self.body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
            else:
                layers = 1 if architecture == "rnn" else 2
                self.body = getattr(nn, architecture.upper())(dim, dim, layers, batch_first=True)

        def forward(self, ids: Any) -> Any:
            x, length = self.embedding(ids[:, :-1]), ids.shape[1] - 1
            if architecture == "transformer":
                mask = nn.Transformer.generate_square_subsequent_mask(length)
                x = self.last(self.body(x + self.positions.weight[:length], mask, is_causal=True))
            else:
                x = self.body(x)[0]
            scores = nn.functional.linear(x, self.embedding.weight, self.bias)
            return nn.functional.cross_entropy(scores.flatten(0, 1), ids[:, 1:].flatten())

    return TorchNetwork()


def copy_weights(peer: Any, weights: dict[str, Any]) -> dict[str, Any]:
    """Copies `weights` to `peer`. Returns (parameter, is_transposed) by fastnlp's names."""
    import torch

    names = {
        "embedding": "embedding.weight",
        "positions": "positions.weight",
        "output.bias": "bias",
    }
    names |= {"last.gain": "last.weight", "last.bias": "last.bias"}
    sublayers = {"qkv.": "self_attn.in_proj_", "mix.": "self_attn.out_proj.", "up.": "linear1."}
    sublayers |= {"down.": "linear2.", "norm1.": "norm1.", "norm2.": "norm2."}
    for layer in range(4):
        names |= {
            f"{layer}.input.{suffix}": f"body.{suffix}_ih_l{layer}" for suffix in ("weight", "bias")
        }
        names[f"{layer}.recurrent"] = f"body.weight_hh_l{layer}"
        for prefix, torch_prefix in sublayers.items():
            for suffix in ("weight", "bias", "gain"):
                names[f"{layer}.{prefix}{suffix}"] = (
                    f"body.layers.{layer}.{torch_prefix}{suffix.replace('gain', 'weight')}"
                )
    parameters = {name: (peer.get_parameter(names[name]), name[0].isdigit()) for name in weights}
    with torch.no_grad():
        for parameter in peer.parameters():
            parameter.zero_()
        for name, (parameter, is_transposed) in parameters.items():
            parameter.copy_(torch.tensor(weights[name].T if is_transposed else weights[name]))
    return parameters


@pytest.mark.parametrize("architecture", ["rnn", "gru", "lstm", "transformer"])
def test_gradients_match_pytorch(data: GetDataPath, architecture: str) -> None:
    from fastnlp.neural.autograd import Batch, Tape, ops

    torch = pytest.importorskip("torch")
    texts = read_lines(data("text/en.test.txt"))[:500]
    model = fastnlp.NeuralLM.train(
        texts, architecture=architecture, dim=40, epochs=1, precision="float32"
    )
    peer = make_torch_network(architecture, len(model.vocabulary), 40)
    network = model._network
    tape = Tape(loss_weight=1 / 60)
    parameters = copy_weights(peer, model.weights)
    ids = np.random.default_rng(0).integers(2, len(model.vocabulary), (3, 21), np.uint32)
    rows = network.compute_hidden_states(
        tape, model._weights, Batch(ids[:, :-1].ravel(), np.full(3, 20))
    )
    actual = -ops.score_targets(
        tape, rows, *network.get_output_layer(model._weights), ids[:, 1:].ravel()
    ).mean()
    tape.backward()
    (expected := peer(torch.tensor(ids.astype(np.int64)))).backward()
    assert actual == pytest.approx(expected.item(), abs=1e-4)
    for name, (parameter, is_transposed) in parameters.items():
        gradient = parameter.grad.numpy().T if is_transposed else parameter.grad.numpy()
        np.testing.assert_allclose(model._weights[name].gradient, gradient, rtol=1e-3, atol=1e-5)


def read_sequences(path: Path, batch_count: int) -> list[str]:
    """Splits running text into records that each fill one sequence."""
    words = path.read_text(encoding="utf-8").split()
    return [
        " ".join(words[start : start + SEQUENCE_LENGTH - 1])
        for start in range(0, len(words), SEQUENCE_LENGTH - 1)
    ][: batch_count * BATCH_SIZE]


def prepare_network(tool: str, architecture: str, path: Path, task: str) -> Workload:
    texts = read_sequences(path, 40 if task.startswith("training") else 20)
    options = {"architecture": architecture, "vocab_size": VOCAB_SIZE, "epochs": 1}
    options |= {"precision": "float32"} if task.endswith("float32") else {}
    if tool == "fastnlp" and task != "scoring":
        return Workload(
            lambda: fastnlp.NeuralLM.train(texts, **options),
            lambda result: f"{result.history[0].loss:.2f}",
        )
    model = fastnlp.NeuralLM.train(
        texts, **options, **({} if task == "scoring" else {"learning_rate": 1e-12})
    )
    if tool == "fastnlp":
        return Workload(lambda: model.perplexity(texts), "{:.2f}".format)
    import torch

    word_ids = {word: index for index, word in enumerate(model.vocabulary)}
    ids = torch.tensor(
        [[1, *(word_ids.get(word, 0) for word in text.split()), 2] for text in texts]
    )
    peer = make_torch_network(architecture, len(word_ids))
    learning_rate = 6e-3 if architecture == "lstm" else 2e-3

    def compute_perplexity() -> float:
        with torch.inference_mode():
            return math.exp(np.mean([peer(batch).item() for batch in ids.split(BATCH_SIZE)]))

    def train_epoch() -> float:
        from fastnlp.neural.training.trainer import get_learning_rate_factor

        optimizer = torch.optim.AdamW(
            peer.parameters(), learning_rate, (0.9, 0.99), weight_decay=0.05, fused=True
        )
        batches = ids[torch.randperm(len(ids))].split(BATCH_SIZE)
        losses = []
        for step, batch in enumerate(batches):
            optimizer.param_groups[0]["lr"] = learning_rate * get_learning_rate_factor(
                step, len(batches)
            )
            with torch.autocast("cpu", torch.bfloat16, enabled=task.endswith("bf16")):
                loss = peer(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        return float(np.mean(losses))

    return Workload(
        compute_perplexity if task == "scoring" else train_epoch,
        "{:.2f}".format,
        lambda: copy_weights(peer, model.weights),
    )


@pytest.mark.parametrize(
    "task", ["training", "training, ours in float32", "scoring", "training, peer in bf16"]
)
@pytest.mark.parametrize("architecture", ["lstm", "transformer"])
def test_networks(
    compare_benchmark: CompareBenchmark, data: GetDataPath, architecture: str, task: str
) -> None:
    if task.endswith("bf16") and "bf16" not in str(get_cpu_info().get("flags")):
        pytest.skip("this processor has no bf16, and PyTorch is far slower emulating it")
    arguments = [architecture, data("text/en.test.txt"), task]
    job, target = f"neural LM: {task}", None if task.endswith("bf16") else 2
    compare_with_module(
        compare_benchmark,
        job,
        f"{architecture} on en",
        prepare_network,
        "torch",
        arguments,
        target=target,
        rounds=1,
    )


def prepare_gpt2(tool: str, path: Path, task: str) -> Workload:
    name = "distilbert/distilgpt2"
    texts = read_lines(path)[:200]
    prompt = "The best way to learn is"
    if tool == "fastnlp":
        model = fastnlp.NeuralLM.load(name, precision="int16" if "int16" in task else None)
        if task.startswith("scoring"):
            return Workload(lambda: model.log_prob(texts).sum(), "{:,.1f}".format)
        return Workload(
            lambda: model.generate(prompt, temperature=0, max_tokens=60),
            lambda result: f"{len(result)} characters",
        )
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    peer = transformers.AutoModelForCausalLM.from_pretrained(name)
    eos_id = tokenizer.eos_token_id

    @torch.inference_mode()
    def score_texts() -> float:
        rows = sorted(([eos_id, *ids, eos_id] for ids in tokenizer(texts).input_ids), key=len)
        total = 0
        for start in range(0, len(rows), 16):
            batch = list(map(torch.tensor, rows[start : start + 16]))
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-100)
            scores = peer(ids[:, :-1].clamp(0), use_cache=False).logits.flatten(0, 1)
            total -= torch.nn.functional.cross_entropy(
                scores, ids[:, 1:].flatten(), reduction="sum"
            ).item()
        return total

    def generate_text() -> str:
        ids = torch.tensor([[eos_id, *tokenizer(prompt).input_ids]])
        output_ids = peer.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=60, pad_token_id=eos_id
        )
        return str(tokenizer.decode(output_ids[0, 1:]))

    return (
        Workload(score_texts, "{:,.1f}".format)
        if task.startswith("scoring")
        else Workload(generate_text, lambda result: f"{len(result)} characters")
    )


@pytest.mark.skipif(not importlib.util.find_spec("huggingface_hub"), reason="needs the hub")
@pytest.mark.parametrize("task", ["scoring", "scoring, ours in int16", "generating"])
def test_gpt2(compare_benchmark: CompareBenchmark, data: GetDataPath, task: str) -> None:
    arguments = [data("text/en.test.txt"), task]
    compare_with_module(
        compare_benchmark,
        f"distilgpt2: {task}",
        "en",
        prepare_gpt2,
        "transformers",
        arguments,
        target=2,
        rounds=3,
    )


def test_against_ngrams(data: GetDataPath, capsys: pytest.CaptureFixture[str]) -> None:
    """Prints the figures of docs/neural.md."""
    lines, held_out = (
        read_lines(data("text/en.train.txt"))[::26],
        read_lines(data("text/en.test.txt")),
    )
    tuning, test = held_out[::8], held_out[1::2]
    start_time = time.perf_counter()
    lstm = fastnlp.NeuralLM.train(lines, epochs=4)
    word_count = sum(len(line.split()) for line in lines)
    rows = [f"{word_count:,} words, {time.perf_counter() - start_time:.0f} s"]
    ngrams = fastnlp.NgramLM.train(lines, vocabulary=lstm.vocabulary[3:])
    for model in (ngrams, lstm, fastnlp.MixtureLM.tune([ngrams, lstm], tuning)):
        rows.append(f"{model!r}: {model.perplexity(test):.1f}")
    with capsys.disabled():
        print(*rows, sep="\n")

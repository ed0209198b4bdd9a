import gzip
import random
import re
import shlex
import subprocess
import sys

import hypothesis
import pytest

import fastnlp
from tests.support.corpus import TOPICS

pytest_plugins = ["tests.support.skips"]

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=100
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def sentences():
    """The sentences of the test corpus. The last one ends in a word that occurs once."""
    text = " ".join(TOPICS.values()).lower()
    tokenized = (" ".join(re.findall(r"\w+|[,.]", part)) for part in re.split(r"(?<=\.)\s", text))
    return [*dict.fromkeys(filter(None, tokenized)), "the very lastword"]


@pytest.fixture(scope="session")
def train_sentences(sentences):
    return [sentence for index, sentence in enumerate(reversed(sentences)) if index % 10 != 5][::-1]


@pytest.fixture(scope="session")
def held_out_sentences(sentences):
    return sentences[::-1][5::10]


@pytest.fixture(scope="session")
def lm(train_sentences):
    return fastnlp.NgramLM.train(train_sentences, order=4)


@pytest.fixture(scope="session")
def large_file(tmp_path_factory):
    """About 600,000 Zipf-distributed tokens, which fill several batches, blocks and segments."""
    generator = random.Random(0)
    words = [f"w{rank}" if rank % 7 else f"a-long-word-{rank}" for rank in range(3000)]
    stream = iter(generator.choices(words, [1 / rank for rank in range(1, 3001)], k=1_200_000))
    lines = (" ".join(next(stream) for _ in range(generator.randrange(30))) for _ in range(40_000))
    path = tmp_path_factory.mktemp("large") / "large.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def serialize_model(tmp_path):
    """Returns the bytes of a model's file."""

    def save(model):
        model.save(tmp_path / "saved.model")
        return (tmp_path / "saved.model").read_bytes()

    return save


@pytest.fixture
def export_arpa(tmp_path):
    """Returns the text of a model's ARPA file."""

    def export(model):
        model.export(tmp_path / "exported.arpa")
        return (tmp_path / "exported.arpa").read_text(encoding="utf-8")

    return export


@pytest.fixture(scope="session")
def tagged_sentences(sentences):
    """Sentences of (word, part of speech, chunk tag) rows, tagged by rules with 3% noise."""
    generator = random.Random(0)
    closed_class_tags = {
        "the": "DET",
        "a": "DET",
        "an": "DET",
        "of": "ADP",
        "in": "ADP",
        "is": "VERB",
    }

    def annotate(sentence):
        rows, previous_chunk = [], None
        for word in sentence.split()[:40]:
            part_of_speech = (
                "VERB" if word.endswith(("ed", "ing")) else "NOUN" if word.isalpha() else "X"
            )
            part_of_speech = (
                closed_class_tags.get(word, part_of_speech) if generator.random() > 0.03 else "X"
            )
            chunk = {"DET": "NP", "NOUN": "NP", "VERB": "VP"}.get(part_of_speech)
            prefix = "I" if chunk == previous_chunk and part_of_speech != "DET" else "B"
            rows.append(
                (
                    word if rows else word.title(),
                    part_of_speech,
                    f"{prefix}-{chunk}" if chunk else "O",
                )
            )
            previous_chunk = chunk
        return rows

    return list(map(annotate, generator.sample(sentences, 700)))


@pytest.fixture
def run_cli(tmp_path, train_sentences, held_out_sentences, lm):
    """Runs a command line in a directory that has two text files and a language model."""
    (tmp_path / "train.txt.gz").write_bytes(gzip.compress("\n".join(train_sentences).encode()))
    (tmp_path / "test.txt").write_text("\n".join(held_out_sentences), encoding="utf-8")
    lm.save(tmp_path / "lm")

    def run(line, stdin=b"", status=0):
        process = subprocess.run(
            [sys.executable, "-m", "fastnlp", *shlex.split(line)],
            input=stdin,
            capture_output=True,
            cwd=tmp_path,
        )
        assert process.returncode == status, process.stderr
        return (process.stderr if status else process.stdout).decode()

    return run


@pytest.fixture(scope="session")
def labeled_texts():
    """Passages of the test corpus, each with its topic: a training set and a test set."""
    names = list(TOPICS)
    rows = [
        (" ".join(words[start : start + 25]), name)
        for name in names
        for words in [TOPICS[name].split()]
        for start in range(0, len(words), 25)
    ]
    random.Random(0).shuffle(rows)
    return [tuple(map(list, zip(*part, strict=True))) for part in (rows[100:], rows[:100])]


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="file"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def load_from_hub():
    """Loads a checkpoint by name, for tests that are marked `hub`."""
    pytest.importorskip("huggingface_hub")

    def load(model_class, name, **options):
        try:
            return model_class.load(name, **options)
        except OSError as error:
            pytest.skip(f"cannot download {name}: {error}")

    return load

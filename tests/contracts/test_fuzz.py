"""Mutated files of other tools give a result or a ValueError: no panic, hang or huge allocation."""

import contextlib
import json
import random
import re
import tempfile

import pytest

import fastnlp
from fastnlp import Tokenizer
from tests.subword.support import train_sentencepiece
from tests.support.models import BITEXT, MODEL_FACTORIES, TEXTS, compute_outputs

EXTREME_NUMBERS = [b"0", b"-1", b"4294967295", b"18446744073709551615", b"1e999", b"nan"]
FRAGMENTS = [b"\0", b"\xff", b"\n", b"\t", b" ", b'"', b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0" * 4]


def make_exporter(factory, *format, **options):
    return lambda path: factory().export(path, *format, **options)


def make_tokenizer_factory(model, size):
    return lambda: Tokenizer.train(TEXTS, model=model, vocab_size=size)


def write_sentencepiece(path):
    options = {"vocab_size": 24, "normalization_rule_name": "identity", "hard_vocab_limit": False}
    train_sentencepiece(TEXTS, path, **options)


def write_tokenizer_version_2(path):
    pattern = {"Regex": {"pattern": r"\d", "syntax": "fancy_regex"}}
    metaspace = {"replacement": "▁", "prepend": "always", "whitespace_match": "only_space"}
    parts = [{"ids": [2]}, {"seq": "A", "type_id": 0}]
    file = {
        "version": "2.0",
        "added_tokens": [{"id": 2, "content": "<s>"}],
        "piece_normalizer": {"type": "Metaspace", **metaspace},
        "pre_tokenizer": {"type": "Split", "pattern": pattern},
        "post_processor": {"type": "TemplateProcessing", "single": parts, "pair": parts},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["▁a", -1]]},
    }
    path.write_text(json.dumps(file))


def write_crfsuite(path):
    trainer = pytest.importorskip("pycrfsuite").Trainer(verbose=False)
    trainer.append([["a", "b"], ["c"], ["a"]], ["X", "Y", "X"])
    trainer.train(str(path))


def run_pipeline(path):
    step = fastnlp.pipeline.Label(fastnlp.RuleClassifier({"x": "cat"}), field="text", keep="x")
    with tempfile.TemporaryDirectory(dir=path.parent) as output_directory:
        return fastnlp.Pipeline([step]).run(path, output_directory, threads=1)


def load_and_use(path):
    return compute_outputs(fastnlp.load(path))


#: For each format, a function that writes a valid file, and one that reads and uses a file.
FORMATS = {
    "model.arpa": (make_exporter(MODEL_FACTORIES["ngram-lm"]), load_and_use),
    "fasttext.bin": (
        make_exporter(
            lambda: fastnlp.FastText.train(
                TEXTS,
                [*"xyx"],
                dim=2,
                char_ngrams=2,
                buckets=9,
                tokenizer="whitespace",
                lowercase=False,
            )
        ),
        load_and_use,
    ),
    "bpe.json": (make_exporter(make_tokenizer_factory("bpe", 262), "huggingface"), load_and_use),
    "unigram.json": (
        make_exporter(make_tokenizer_factory("unigram", 300), "huggingface"),
        load_and_use,
    ),
    "wordpiece.json": (make_exporter(MODEL_FACTORIES["tokenizer"], "huggingface"), load_and_use),
    "second.json": (write_tokenizer_version_2, load_and_use),
    "pieces.model": (write_sentencepiece, load_and_use),
    "ranks.tiktoken": (
        make_exporter(make_tokenizer_factory("bpe", 262), "tiktoken"),
        lambda path: compute_outputs(Tokenizer.load(path, pattern="gpt2")),
    ),
    "model.crfsuite": (write_crfsuite, lambda path: fastnlp.load(path).tag([["a"], ["c", "d"]])),
    "table.csv": (lambda path: path.write_text('id,text\n1,"a cat, ""b"""\n2,dog\n'), run_pipeline),
    "vocab.txt": (make_exporter(MODEL_FACTORIES["tokenizer"], "vocab.txt"), load_and_use),
    "codes": (make_exporter(make_tokenizer_factory("char-bpe", 270), "subword-nmt"), load_and_use),
    **{
        format: (make_exporter(MODEL_FACTORIES["word-vectors"], format), load_and_use)
        for format in ("word2vec", "word2vec-binary", "glove")
    },
    "paths": (
        make_exporter(MODEL_FACTORIES["brown-clusters"]),
        lambda path: fastnlp.BrownClusters.from_paths(path).flat(2),
    ),
    "tagged.conllu": (
        lambda path: path.write_text(
            "# a\n1-2\tan\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\ta\tDET\t_\t_\t0\troot\t_\t_\n\n" * 2
        ),
        fastnlp.HMM.train,
    ),
    "tagged.conll": (
        lambda path: path.write_text("a DT B-NP\nb NN I-NP\n\nc V O\n"),
        fastnlp.HMM.train,
    ),
    "bitext": (
        lambda path: path.write_text("\n".join(map(" ||| ".join, BITEXT)), encoding="utf-8"),
        lambda path: fastnlp.Aligner.train(path).align(path),
    ),
    "links": (
        lambda path: path.write_text("0-0 1-2\n\n3-1 2-2\n"),
        lambda path: fastnlp.symmetrize(links := fastnlp.read_links(path), links[::-1]),
    ),
}


def mutate_bytes(contents, generator):
    data = bytearray(contents)
    for _ in range(generator.randint(1, 2)):
        offset, fragment = generator.randrange(len(data) + 1), generator.choice(FRAGMENTS)
        number_spans = [match.span() for match in re.finditer(rb"\d+", data)] or [(offset, offset)]
        start, end, replacement = generator.choice(
            [
                (*generator.choice(number_spans), generator.choice(EXTREME_NUMBERS)),
                (offset, offset + len(fragment), fragment),
                (offset % 100, offset % 100 + len(fragment), fragment),
                (offset, offset + generator.randrange(30), b""),
                (offset, offset, data[offset : offset + generator.randrange(60)]),
                (offset, offset + 1, generator.randbytes(1)),
            ]
        )
        data[start:end] = replacement
    return data


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMATS)
def test_a_mutated_file_is_read_or_raises_value_error(name, tmp_path):
    write_valid_file, use_file = FORMATS[name]
    generator = random.Random(0)
    accepted_count = 0
    write_valid_file(path := tmp_path / name)
    contents = path.read_bytes()
    use_file(path)
    for _ in range(200):
        # A new file, because the previous one may still be mapped.
        path.unlink()
        path.write_bytes(mutate_bytes(contents, generator))
        with contextlib.suppress(ValueError):
            use_file(path)
            accepted_count += 1
    assert accepted_count > 0

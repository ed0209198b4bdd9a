import random
import shutil
import subprocess

import pytest

import fastnlp


@pytest.fixture
def kenlm():
    return pytest.importorskip("kenlm")


@pytest.fixture
def build_kenlm_binary(tmp_path):
    """Converts a model with KenLM's `build_binary` and its `options`, and returns the path."""
    program = shutil.which("build_binary") or pytest.skip("build_binary is not on PATH")

    def build_binary(model, options):
        arpa_path, binary_path = tmp_path / "source.arpa", tmp_path / "built.bin"
        model.export(arpa_path)
        command = [program, "-S", "10M", *options.split(), arpa_path, binary_path]
        subprocess.run(command, check=True, capture_output=True)
        return binary_path

    return build_binary


@pytest.fixture(scope="session")
def lm_with_missing_suffixes(lm, tmp_path_factory):
    """A model in which some n-grams lack their suffixes, as after pruning with SRILM."""
    path = tmp_path_factory.mktemp("missing-suffixes") / "model.arpa"
    lm.export(path)
    sections = [part.strip().split("\n") for part in path.read_text().split("\n\n")[1:-1]]
    generator = random.Random(0)
    required_contexts = set()
    for section in sections[:0:-1]:
        ngrams = {line: line.split("\t")[1] for line in section[1:]}
        section[1:] = [
            line for line in ngrams if ngrams[line] in required_contexts or generator.random() < 0.9
        ]
        required_contexts = {ngrams[line].rpartition(" ")[0] for line in section[1:]}
    sizes = (f"ngram {order}={len(section) - 1}" for order, section in enumerate(sections, 1))
    path.write_text("\n\n".join(map("\n".join, [["\\data\\", *sizes], *sections, ["\\end\\\n"]])))
    return fastnlp.load(path)

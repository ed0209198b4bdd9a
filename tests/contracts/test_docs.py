"""The examples in the guides and in the docstrings run."""

import doctest
import gzip
import importlib.util
import inspect
import re
import runpy
from pathlib import Path

import pytest

import fastnlp
from tests.support.imports import ROOT
from tests.support.public_api import find_public_functions, find_public_objects

#: A Python block, optionally after a comment that names a package that it needs.
CODE_BLOCK = re.compile(r"(?:<!-- needs (\w+) -->\n)?```python\n(.*?)```", re.DOTALL)
PAGE_BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := CODE_BLOCK.findall(page.read_text(encoding="utf-8")))
}
DOCSTRINGS = {
    name: value.__doc__
    for name, value in (find_public_objects() | find_public_functions()).items()
    if ">>> " in (value.__doc__ or "")
}

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


@pytest.mark.parametrize("page_name", PAGE_BLOCKS)
def test_guide_examples_run(page_name, tmp_path, monkeypatch, train_sentences, held_out_sentences):
    """The blocks of a page share one namespace."""
    monkeypatch.chdir(tmp_path)
    Path("corpus.txt.gz").write_bytes(gzip.compress("\n".join(train_sentences).encode()))
    Path("other.txt").write_text("\n".join(held_out_sentences), encoding="utf-8")
    Path("crawl").mkdir()
    Path("crawl/0.jsonl.gz").write_bytes(gzip.compress(b'{"content": "the cat"}\n'))
    namespace, missing_packages = {}, set()
    for package, code in PAGE_BLOCKS[page_name]:
        if package and not importlib.util.find_spec(package):
            missing_packages.add(package)
        else:
            exec(code, namespace)
    if missing_packages:
        pytest.skip(f"the other blocks ran; some need {', '.join(sorted(missing_packages))}")


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring_example_prints_its_documented_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"fastnlp": fastnlp, "Message": fastnlp.Message, "Parameter": fastnlp.Parameter}
    example = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], namespace, name, None, 0)
    failures = []
    doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=failures.append)
    assert not failures, "".join(failures)


def test_the_readme_example_prints_a_perplexity_and_samples(capsys):
    runpy.run_path(ROOT / "examples" / "pydoc_lm.py")
    output = capsys.readouterr().out
    assert 20 < float(re.search(r"sentences: ([\d.]+)", output)[1]) < 300
    assert output.count("sample: the ") == 3


@pytest.mark.parametrize("name", fastnlp.__all__)
def test_public_signatures_can_be_inspected(name):
    """Editors and scikit-learn call `inspect.signature`, which evaluates the annotations."""
    value = getattr(fastnlp, name)
    members = [value, *(getattr(value, key) for key in dir(value) if key != "__annotate__")]
    functions = (getattr(member, "__func__", member) for member in members)
    for function in filter(inspect.isfunction, functions):
        assert str(inspect.signature(function)).startswith("(")

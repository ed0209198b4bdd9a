"""HTML reports, rendered in a headless browser."""

import html
import re
import shutil
import subprocess
from urllib.parse import urlencode

import pytest

import fastnlp

SCRIPT_WORD = "</script><script>document.title='broken'</script>"
IMAGE_WORD = "<img/src=x>"
#: Words that would change the page if they were inserted without escaping.
MARKUP_WORDS = [SCRIPT_WORD, IMAGE_WORD, "<!--", "&amp;{0}"]


@pytest.fixture(scope="module")
def clusters(train_sentences):
    return fastnlp.BrownClusters.train([*train_sentences, *[MARKUP_WORDS] * 50], clusters=60)


@pytest.fixture
def render_file(tmp_path):
    """Returns a function that opens a report with a search query and returns the HTML of <main>."""
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    flags = [
        *("--headless", "--no-sandbox", "--dump-dom", f"--user-data-dir={tmp_path / 'profile'}"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
    ]

    def render(path, query=""):
        url = f"{path.as_uri()}#{urlencode({'q': query})}"
        process = subprocess.run([browser, *flags, url], capture_output=True, timeout=120)
        dom = process.stdout.decode()
        assert "<title>broken" not in dom
        return re.search("<main[^>]*>(.*)</main>", dom, re.DOTALL)[1]

    return render


@pytest.fixture
def render_report(render_file, tmp_path):
    """Returns a function that writes the report of a model, and renders it with `render_file`."""

    def render(model, *inputs, query=""):
        fastnlp.write_report(model, tmp_path / "page.html", *inputs)
        return render_file(tmp_path / "page.html", query)

    return render


def extract_words(markup):
    return list(map(html.unescape, re.findall("<bdi>(.*?)</bdi>", markup)))


def extract_details(markup):
    return markup.partition('id="details"')[2]


def test_cluster_page_opens_with_the_top_levels_expanded(render_report, clusters):
    page = render_report(clusters)
    assert extract_words(page)[:12] == list(clusters)[:12]
    # Nodes at depth 4 exist only if the four levels above them are expanded.
    deepest_prefixes = {path[:4] for path in clusters.paths if len(path) >= 4}
    assert deepest_prefixes and all(f"<code>{bits}</code>" in page for bits in deepest_prefixes)
    assert ">0 words with" in render_report(clusters, query="zzzz")


@pytest.mark.parametrize("word", ["with", SCRIPT_WORD, IMAGE_WORD])
def test_cluster_search_selects_the_cluster_and_escapes_its_words(render_report, clusters, word):
    page = render_report(clusters, query=word)
    bits = clusters[word]
    assert re.search('class="row selected">.*?<code>(.*?)</code>', page)[1] == bits
    assert extract_words(extract_details(page)) == clusters.members(bits)[:300]
    assert "<img" not in page and "<script" not in page


def test_report_forbids_external_resources_and_escapes_its_data(clusters, tmp_path):
    fastnlp.write_report(clusters, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "default-src 'none'" in page
    assert page.count("</script>") == 2 and "<!--" not in page


def test_inputs_that_do_not_match_the_model_are_rejected(clusters, lm, tmp_path):
    for model, inputs in [(clusters, [["a text"]]), (lm, [])]:
        with pytest.raises(ValueError, match="there is no report"):
            fastnlp.write_report(model, tmp_path / "page.html", *inputs)
    assert not list(tmp_path.iterdir())


def test_classifier_page_shows_the_confusion_matrix_and_filters_labels(render_report):
    labels = [IMAGE_WORD, "plain"]
    model = fastnlp.NaiveBayes.train([SCRIPT_WORD, "word"], labels, tokenizer="whitespace")
    test_texts = [SCRIPT_WORD, SCRIPT_WORD, SCRIPT_WORD, "word"]
    test_labels = [IMAGE_WORD, "plain", "plain", "plain"]
    page = render_report(model, test_texts, test_labels)
    assert re.findall(r'<td title="[^"]*" style="[^"]*">(\d*)</td>', page) == ["1", "", "2", "1"]
    assert set(extract_words(page)) == {*labels, SCRIPT_WORD, "word"}
    assert "recall 33.3%" in page
    filtered_page = render_report(model, test_texts, test_labels, query="PLA")
    assert set(extract_words(filtered_page)) == {"plain", "word"}


@pytest.mark.parametrize("model_class", [fastnlp.LDA, fastnlp.LSA])
def test_topic_page_shows_escaped_words_and_documents(render_report, model_class):
    texts = [f"{SCRIPT_WORD} {IMAGE_WORD} {IMAGE_WORD} pad{index}" for index in range(9)]
    texts += ["cat dog cat"] * 6 + [""]
    model = model_class.train(texts, topics=2, tokenizer="whitespace", stop_words=["pad0"])
    page = render_report(model, iter(texts))
    assert page.count('class="topic') == 2 and "1 stop word removed" in page
    assert ("<polyline" in page) == (model_class is fastnlp.LDA)
    assert "<img" not in page and "<script" not in page and IMAGE_WORD in extract_words(page)
    details = extract_details(render_report(model, texts, query="DO"))
    assert extract_words(details)[:2] == ["cat", "dog"]
    assert re.findall('<p dir="auto">(.*?)</p>', details)[0] == "cat dog cat"
    assert "no word like" in render_report(model, query="zebra")
    page_without_texts = render_report(model)
    assert "Document " in page_without_texts and "blockquote" not in page_without_texts


@pytest.mark.filterwarnings("ignore::fastnlp.Notice")
def test_pipeline_page_quotes_records_on_both_sides_of_a_threshold(
    render_file, lm, held_out_sentences, write_file, tmp_path
):
    threshold = lm.scores(MARKUP_WORDS).perplexity.max() * 0.999
    pipeline = fastnlp.Pipeline([fastnlp.pipeline.Perplexity(lm, at_most=threshold)])
    pipeline.run(write_file("\n".join(held_out_sentences + MARKUP_WORDS)), tmp_path / "out")
    page = render_file(tmp_path / "out" / "report.html")
    assert page.count("<blockquote") == 6 and SCRIPT_WORD in extract_words(page)
    assert page.count('class="passed"') == 40 and page.count('class="rejected-sample"') == 3

"""The README's chart, docs/speed.svg: the range of each family's rows in docs/benchmarks.md."""

import re

import table

#: A pattern for the jobs of each family. A row belongs to the first that matches.
_FAMILIES = {
    "n-gram training": r"text to|the same within",
    "n-gram scoring": r"scoring (a|word)|loading ARPA|KenLM",
    "tokenizer training": r"training a",
    "encoding": r"encoding|the same, results",
    "word2vec": r"word2vec",
    "Brown clusters": r"[\d,]+ Brown",
    "word alignment": r"aligning",
    "HMMs": r"Viterbi|forward-|Baum|HMM",
    "CRFs": r"CRF",
    "classifiers": r"naive|logistic|fastText",
    "topic training": r"LDA|online|LSA|PLSA",
    "filtering and selecting": r"filtering|selecting",
    "neural language models": r"neural|distilgpt2",
    "BERT": r"MiniLM|BERT",
}

#: Matches the rows that docs/benchmarks.md lists under "Rows that are not like for like".
_EXCLUDED_ROWS = re.compile(
    r"""
    fastText\ training | \|\ fasttext\ \| | \|\ nltk\ \| | skipgram | repeated\ to\ 1\ GB
    | MiniLM:\ (embedding\ |fine-tuning) | neural\ LM:\ (training|scoring)\ \| | ours\ in\ int16
    | translating\ with | CRF\ training\ with\ defaults | CRF\ tagging(,|\ from\ tokens)
    | ^\|\ LDA, | topics\ of\ new
    """,
    re.VERBOSE,
)


def draw_chart() -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    ratios: dict[str, list[float]] = {name: [] for name in _FAMILIES}
    rows = [line for line in table.PAGE.read_text().splitlines() if not _EXCLUDED_ROWS.search(line)]
    for job, ratio in re.findall(r"^\| ([^|]+) \|.*\*\*([\d.]+)x", "\n".join(rows), re.M):
        for name in [name for name, pattern in _FAMILIES.items() if re.match(pattern, job)][:1]:
            ratios[name].append(float(ratio))
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    axes = figure.subplots()
    for name, values in ratios.items():
        axes.plot(values, [name] * len(values), "o", color="#1f5fa8", alpha=0.55)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle=":")
    axes.set(xscale="log", xlabel="Speed-up over the peer; a dot for each benchmark")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 300], [f"{tick}x" for tick in ticks])
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(table.PAGE.with_name("speed.svg"), metadata={"Date": None, "Creator": None})

"""The perplexity, coherence and diversity of a topic model."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._core._topics import TopicEvaluation


@dataclass(frozen=True)
class TopicScores:
    """The scores of a topic model on a set of documents.

    Attributes:
        topics: The number of topics.
        documents: The number of documents.
        perplexity: The perplexity of the held-out tokens, given the other tokens of their
            documents. It is None for LSA, and if no token was held out.
        unigram_perplexity: The perplexity of the same tokens under the word frequencies of the
            training corpus, or None.
        tokens: The number of held-out tokens.
        npmi: The mean normalized PMI of the pairs of a topic's top words, averaged over the topics.
            It ranges from -1 to 1, and higher is better.
        umass: The UMass coherence, averaged in the same way. Higher is better.
        diversity: The number of distinct top words, as a fraction of all top words.
        npmi_by_topic: The NPMI of each topic.
        umass_by_topic: The UMass coherence of each topic.
    """

    topics: int
    documents: int
    perplexity: float | None
    unigram_perplexity: float | None
    tokens: int
    npmi: float
    umass: float
    diversity: float
    npmi_by_topic: tuple[float, ...] = field(repr=False)
    umass_by_topic: tuple[float, ...] = field(repr=False)


def compute_scores(top_words: list[list[int]], statistics: TopicEvaluation) -> TopicScores:
    """Computes the scores from the core's `statistics` for each topic's `top_words`."""
    import numpy as np

    document_count = statistics["document_count"]
    token_count = statistics["token_count"]
    if not document_count:
        raise ValueError("there are no documents to evaluate on")
    topic_count = len(top_words)
    k = len(top_words[0])
    cooccurrences = statistics["cooccurrences"].reshape(topic_count, k, k).astype(float)
    # The document counts of each pair of top words. The first word of a pair has the better rank.
    second_ranks, first_ranks = np.tril_indices(k, -1)
    joint_counts = cooccurrences[:, second_ranks, first_ranks]
    first_counts = cooccurrences[:, first_ranks, first_ranks]
    second_counts = cooccurrences[:, second_ranks, second_ranks]
    with np.errstate(divide="ignore", invalid="ignore"):
        pmi = np.log(joint_counts * document_count / (first_counts * second_counts))
        npmi = pmi / np.log(document_count / joint_counts)
        umass = np.log((joint_counts + 1) / first_counts)
    npmi = np.select([joint_counts == 0, joint_counts == document_count], [-1, 1], npmi)
    # A pair is skipped if one of its words is in none of the documents.
    is_observed = (first_counts > 0) & (second_counts > 0)
    pair_counts = is_observed.sum(axis=1)
    npmi_by_topic, umass_by_topic = (
        np.where(is_observed, scores, 0).sum(axis=1) / np.maximum(pair_counts, 1)
        for scores in (npmi, umass)
    )
    scored_topic_count = max(np.count_nonzero(pair_counts), 1)

    def compute_perplexity(log_likelihood: float) -> float | None:
        return math.exp(-log_likelihood / token_count) if token_count else None

    return TopicScores(
        topics=topic_count,
        documents=document_count,
        perplexity=compute_perplexity(statistics["log_likelihood"]),
        unigram_perplexity=compute_perplexity(statistics["unigram_log_likelihood"]),
        tokens=round(token_count),
        npmi=float(npmi_by_topic.sum() / scored_topic_count),
        umass=float(umass_by_topic.sum() / scored_topic_count),
        diversity=len({word for words in top_words for word in words}) / (topic_count * k),
        npmi_by_topic=tuple(npmi_by_topic.tolist()),
        umass_by_topic=tuple(umass_by_topic.tolist()),
    )

"""A factory for a tiny model of every kind, and a numeric summary of a model's behavior."""

import functools

import fastnlp
from fastnlp import (
    CRF,
    HMM,
    Aligner,
    BrownClusters,
    ClassLM,
    Cooccurrences,
    MixtureLM,
    NgramCounts,
    NgramLM,
    PmiVectors,
    Tokenizer,
    Word2Vec,
    WordCounts,
    WordVectors,
)

TEXTS = [
    "the cat sat on the mat",
    "the extraordinarily café cat",
    "the a b the c the d the e the f",
]
BITEXT = [("the cat", "le chat"), ("a cat sat", "un chat assis"), ("the café", "le café")]
TAGGED = [[("The", "D"), ("café", "N"), ("sat", "V")], [("a", "D"), ("cat", "N")]]
LABELS = ["x", "y", "x"]
MODEL_FACTORIES = {
    "ngram-lm": lambda: NgramLM.train(TEXTS, order=3, lowercase=True),
    "compact-lm": lambda: MODEL_FACTORIES["ngram-lm"]().compact(),
    "quantised-lm": lambda: MODEL_FACTORIES["ngram-lm"]().compact(3),
    "ngram-counts": lambda: NgramCounts.train(TEXTS, order=3, lowercase=True),
    "tokenizer": lambda: Tokenizer.train(TEXTS, vocab_size=50, model="wordpiece"),
    "word-counts": lambda: WordCounts.train(TEXTS),
    "subword-lm": lambda: NgramLM.train(
        TEXTS, order=2, tokenizer=Tokenizer.train(TEXTS, vocab_size=270)
    ),
    "word2vec": lambda: Word2Vec.train(TEXTS, dim=3, min_count=1, sample=0, lowercase=True),
    "word-vectors": lambda: WordVectors.from_arrays(["the", "café"], [[1, 2], [3, 4.5]]),
    "pmi-vectors": lambda: PmiVectors.train(TEXTS, dim=3, min_count=1),
    "cooccurrences": lambda: Cooccurrences.train(TEXTS, min_count=1),
    **{
        f"{model}-aligner": functools.partial(Aligner.train, BITEXT, model=model, lowercase=True)
        for model in ("ibm1", "ibm2", "fast_align", "hmm")
    },
    **{
        f"{model}-aligner": functools.partial(Aligner.train, BITEXT, model=model, classes=classes)
        for model, classes in [("ibm3", None), ("ibm4", 2), ("ibm5", 2)]
    },
    "noisy-channel": lambda: fastnlp.NoisyChannel.train(BITEXT, lowercase=True),
    "alignment-counts": lambda: Aligner.train(BITEXT).expected_counts(BITEXT * 2),
    "hmm": lambda: HMM.train(TAGGED, lowercase=True),
    "hmm-counts": lambda: HMM.train(TAGGED).expected_counts(TEXTS),
    "crf": lambda: CRF.train(TAGGED, full_count=2),
    "brown-clusters": lambda: BrownClusters.train(TEXTS, clusters=4, lowercase=True),
    "class-lm": lambda: ClassLM.train(TEXTS, MODEL_FACTORIES["brown-clusters"]()),
    "clusters-crf": lambda: CRF.train(TAGGED, clusters=MODEL_FACTORIES["brown-clusters"]()),
    "vectorizer": lambda: fastnlp.Vectorizer.train(TEXTS, ngrams=2, char_ngrams=(3, 3), buckets=40),
    "label-counts": lambda: fastnlp.LabelCounts.train(TEXTS, LABELS),
    "naive-bayes": lambda: fastnlp.NaiveBayes.train(TEXTS, LABELS, ngrams=2, char_ngrams=(2, 2)),
    "logistic-regression": lambda: fastnlp.LogisticRegression.train(TEXTS, LABELS),
    "fasttext": lambda: fastnlp.FastText.train(TEXTS, LABELS, dim=2, char_ngrams=2, buckets=30),
    "rule-classifier": lambda: fastnlp.RuleClassifier({"x": ["café", "/d.g/"], "y": "mat"}),
    "loglinear-lm": lambda: fastnlp.LogLinearLM.train(TEXTS),
    "lda": lambda: fastnlp.LDA.train(TEXTS, topics=2, iterations=20, stop_words=["on"]),
    "online-lda": lambda: fastnlp.LDA.train(TEXTS, topics=2, method="online"),
    "author-topics": lambda: fastnlp.AuthorTopics.train(TEXTS, ["x", "y", ["x", "y"]], topics=2),
    "plsa": lambda: fastnlp.PLSA.train(TEXTS, topics=2),
    "lsa": lambda: fastnlp.LSA.train(TEXTS, topics=2),
    "topic-counts": lambda: MODEL_FACTORIES["lda"]().expected_counts(TEXTS),
    **{
        f"{architecture}-lm": functools.partial(
            fastnlp.NeuralLM.train,
            TEXTS,
            architecture=architecture,
            dim=4,
            layers=1,
            sequence_length=8,
            window=2,
            epochs=2,
        )
        for architecture in ("lstm", "gru", "feed-forward", "transformer")
    },
    **{
        f"{architecture}-seq2seq": functools.partial(
            fastnlp.Seq2Seq.train,
            BITEXT,
            architecture=architecture,
            attention=attention,
            dim=4,
            layers=1,
            vocab_size=258,
            epochs=2,
        )
        for architecture, attention in [("transformer", "dot"), ("lstm", "additive")]
    },
    "bert": lambda: fastnlp.Bert.train(
        TEXTS, dim=4, layers=1, sequence_length=12, vocab_size=50, next_sentence=True, epochs=2
    ),
    "elmo": lambda: fastnlp.Elmo.train(TEXTS, dim=2, layers=1, epochs=2),
    "bert-classifier": lambda: MODEL_FACTORIES["bert"]().finetune(TEXTS, LABELS),
    "bert-tagger": lambda: MODEL_FACTORIES["bert"]().finetune(TAGGED, task="tag"),
    "elmo-classifier": lambda: MODEL_FACTORIES["elmo"]().finetune(TEXTS, LABELS),
    "elmo-tagger": lambda: MODEL_FACTORIES["elmo"]().finetune(TAGGED, task="tag"),
    "mixture-lm": lambda: MixtureLM(
        [NgramLM.train(TEXTS[:2], order=3), NgramLM.train(TEXTS[1:], order=1)], [0.3, 0.6]
    ),
}


def compute_outputs(model):
    """Returns a list of numbers that depends on the contents of `model`."""
    if isinstance(model, fastnlp.LabelCounts):
        model = fastnlp.NaiveBayes.train(model + model)
    if isinstance(model, fastnlp.Classifier):
        return model.predict_proba([*TEXTS, "THE dog"]).ravel().tolist()
    if isinstance(model, fastnlp.Vectorizer):
        return model.transform("THE café").toarray().ravel().tolist()
    if isinstance(model, fastnlp.TopicModel):
        return [*model.transform("THE café cat").tolist(), *model.doc_topic.ravel().tolist()]
    if isinstance(model, BrownClusters):
        return [int(model["THE"], 2), *model.flat(3).values(), *(row.loss for row in model.merges)]
    if isinstance(model, fastnlp.Tagger):
        return model.lattice([*TEXTS, "THE dog"]).log_partition().tolist()
    if isinstance(model, fastnlp.HmmCounts | fastnlp.TopicCounts):
        return [model.log_likelihood]
    if isinstance(model, Aligner):
        return model.score([*BITEXT, ("THE dog", "chien le")]).ravel().tolist()
    if isinstance(model, fastnlp.AlignmentCounts):
        return list(model.log_likelihoods)
    if isinstance(model, fastnlp.NoisyChannel):
        return [hypothesis.score for hypothesis in model.n_best("THE cat sat dog", 3)]
    if isinstance(model, fastnlp.Seq2Seq):
        return model.log_prob(BITEXT).tolist()
    if isinstance(model, WordVectors | fastnlp.Encoder):
        return model.embed([*TEXTS, "THE dog"]).ravel().tolist()
    if isinstance(model, Cooccurrences):
        return [model["the", word] for word in model.vocabulary]
    if isinstance(model, Tokenizer):
        return model.encode([*TEXTS, "THE dog"]).values.tolist()
    if isinstance(model, WordCounts):
        return [count for _, count in model.items()]
    if isinstance(model, NgramCounts):
        return [model[ngram] for ngram in ("THE", "the extraordinarily", "café cat </s>", "the e")]
    return model.log_prob([*TEXTS, "THE dog"]).tolist()

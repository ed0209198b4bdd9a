"""The statistical NLP toolbox in one wheel.

Each public name is imported on first use, so `import fastnlp` is fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import neural as neural
    from . import pipeline as pipeline
    from ._core import FormatError as FormatError
    from ._internal.job import Notice as Notice
    from .align.aligner import Aligner as Aligner
    from .align.aligner import AlignmentCounts as AlignmentCounts
    from .align.links import evaluate_links as evaluate_links
    from .align.links import read_links as read_links
    from .align.links import symmetrize as symmetrize
    from .align.links import symmetrize_files as symmetrize_files
    from .bitext import Bitext as Bitext
    from .brown.class_lm import ClassLM as ClassLM
    from .brown.clusters import BrownClusters as BrownClusters
    from .classify.base import Classifier as Classifier
    from .classify.bayes import LabelCounts as LabelCounts
    from .classify.bayes import NaiveBayes as NaiveBayes
    from .classify.fasttext import FastText as FastText
    from .classify.logistic import LogisticRegression as LogisticRegression
    from .classify.rules import RuleClassifier as RuleClassifier
    from .corpus import Corpus as Corpus
    from .features.vectorizer import Vectorizer as Vectorizer
    from .lm.base import LanguageModel as LanguageModel
    from .lm.compact import CompactLM as CompactLM
    from .lm.counts import NgramCounts as NgramCounts
    from .lm.loglinear import LogLinearLM as LogLinearLM
    from .lm.mixture import MixtureLM as MixtureLM
    from .lm.ngram import NgramLM as NgramLM
    from .loading import info as info
    from .loading import load as load
    from .messages import Message as Message
    from .messages import Parameter as Parameter
    from .model import Model as Model
    from .neural import Bert as Bert
    from .neural import Elmo as Elmo
    from .neural import Encoder as Encoder
    from .neural import NeuralLM as NeuralLM
    from .neural import Seq2Seq as Seq2Seq
    from .pipeline import Pipeline as Pipeline
    from .pipeline import select as select
    from .ragged import Ragged as Ragged
    from .report import write_report as write_report
    from .sparse import SparseMatrix as SparseMatrix
    from .subword.counts import WordCounts as WordCounts
    from .subword.tokenizer import Tokenizer as Tokenizer
    from .tag.crf import CRF as CRF
    from .tag.evaluation import evaluate_tags as evaluate_tags
    from .tag.hmm import HMM as HMM
    from .tag.hmm import HmmCounts as HmmCounts
    from .tag.lattice import Lattice as Lattice
    from .tag.tagger import Tagger as Tagger
    from .topics.base import TopicModel as TopicModel
    from .topics.lda import LDA as LDA
    from .topics.lda import AuthorTopics as AuthorTopics
    from .topics.lsa import LSA as LSA
    from .topics.mixture import TopicCounts as TopicCounts
    from .topics.plsa import PLSA as PLSA
    from .translate.base import Translator as Translator
    from .translate.channel import NoisyChannel as NoisyChannel
    from .vectors.base import WordVectors as WordVectors
    from .vectors.counts import Cooccurrences as Cooccurrences
    from .vectors.counts import PmiVectors as PmiVectors
    from .vectors.word2vec import Word2Vec as Word2Vec

    __version__: str

#: The module that defines each public name.
_EXPORT_MODULES = {
    "Aligner": "align.aligner",
    "AlignmentCounts": "align.aligner",
    "AuthorTopics": "topics.lda",
    "Bert": "neural",
    "Bitext": "bitext",
    "BrownClusters": "brown.clusters",
    "CRF": "tag.crf",
    "ClassLM": "brown.class_lm",
    "Classifier": "classify.base",
    "CompactLM": "lm.compact",
    "Cooccurrences": "vectors.counts",
    "Corpus": "corpus",
    "Elmo": "neural",
    "Encoder": "neural",
    "FastText": "classify.fasttext",
    "FormatError": "_core",
    "HMM": "tag.hmm",
    "HmmCounts": "tag.hmm",
    "LDA": "topics.lda",
    "LSA": "topics.lsa",
    "LabelCounts": "classify.bayes",
    "LanguageModel": "lm.base",
    "Lattice": "tag.lattice",
    "LogLinearLM": "lm.loglinear",
    "LogisticRegression": "classify.logistic",
    "Message": "messages",
    "MixtureLM": "lm.mixture",
    "Model": "model",
    "NaiveBayes": "classify.bayes",
    "NeuralLM": "neural",
    "NgramCounts": "lm.counts",
    "NgramLM": "lm.ngram",
    "NoisyChannel": "translate.channel",
    "Notice": "_internal.job",
    "PLSA": "topics.plsa",
    "Parameter": "messages",
    "Pipeline": "pipeline",
    "PmiVectors": "vectors.counts",
    "Ragged": "ragged",
    "RuleClassifier": "classify.rules",
    "Seq2Seq": "neural",
    "SparseMatrix": "sparse",
    "Tagger": "tag.tagger",
    "Tokenizer": "subword.tokenizer",
    "TopicCounts": "topics.mixture",
    "TopicModel": "topics.base",
    "Translator": "translate.base",
    "Vectorizer": "features.vectorizer",
    "Word2Vec": "vectors.word2vec",
    "WordCounts": "subword.counts",
    "WordVectors": "vectors.base",
    "evaluate_links": "align.links",
    "evaluate_tags": "tag.evaluation",
    "info": "loading",
    "load": "loading",
    "read_links": "align.links",
    "select": "pipeline",
    "symmetrize": "align.links",
    "symmetrize_files": "align.links",
    "write_report": "report",
}

__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("._core", __name__).VERSION
    if name in ("neural", "pipeline"):
        return import_module(f".{name}", __name__)
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'fastnlp' has no attribute {name!r}")
    module = import_module(f".{_EXPORT_MODULES[name]}", __name__)
    value = globals()[name] = getattr(module, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Topic models: LDA, the author-topic model, PLSA and LSA."""

from .base import TopicModel
from .documents import WordOptions
from .evaluation import TopicScores
from .lda import LDA, AuthorTopics
from .lsa import LSA
from .mixture import TopicCounts, TopicMixture
from .plsa import PLSA

__all__ = [
    "LDA",
    "LSA",
    "PLSA",
    "AuthorTopics",
    "TopicCounts",
    "TopicMixture",
    "TopicModel",
    "TopicScores",
    "WordOptions",
]

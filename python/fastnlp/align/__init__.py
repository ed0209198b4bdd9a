"""Word alignment: IBM Models 1 to 5, fast_align and an HMM, with tools for links."""

import sys

from .. import bitext as _bitext
from ..bitext import Bitext
from .aligner import Aligner, AlignmentCounts, Iteration
from .links import LinkScores, evaluate_links, read_links, symmetrize, symmetrize_files
from .options import AlignmentModel, LinkSelection, Symmetrization

# Pickles from before `Bitext` moved name the module `fastnlp.align.bitext`.
sys.modules[f"{__name__}.bitext"] = _bitext

__all__ = [
    "Aligner",
    "AlignmentCounts",
    "AlignmentModel",
    "Bitext",
    "Iteration",
    "LinkScores",
    "LinkSelection",
    "Symmetrization",
    "evaluate_links",
    "read_links",
    "symmetrize",
    "symmetrize_files",
]

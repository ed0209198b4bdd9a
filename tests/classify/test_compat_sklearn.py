"""The estimators for scikit-learn."""

import pickle

import numpy as np
import pytest

model_selection = pytest.importorskip("sklearn.model_selection")
make_pipeline = pytest.importorskip("sklearn.pipeline").make_pipeline

from fastnlp.compat import sklearn as compat  # noqa: E402


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (
            make_pipeline(compat.Vectorizer(ngrams=2), compat.LogisticRegression()),
            {"vectorizer__min_count": [1, 50], "logisticregression__l2": [0.05]},
        ),
        (compat.NaiveBayes(model="complement"), {"max_features": [None, 3]}),
        (compat.FastText(ngrams=1), {"dim": [None, 1]}),
    ],
)
def test_grid_search_selects_the_better_parameters(labeled_texts, estimator, grid):
    texts, labels = labeled_texts[0]
    # As strings, these integers sort in another order.
    numeric_labels = np.unique(labels, return_inverse=True)[1] * 5
    search = model_selection.GridSearchCV(estimator, grid, cv=2, error_score="raise")
    search.fit(texts, numeric_labels)
    assert search.best_index_ == 0
    assert search.best_score_ > 0.65
    assert pickle.loads(pickle.dumps(search)).score(texts, numeric_labels) > 0.9


def test_lists_of_numbers_are_features_and_labels_keep_their_type():
    estimator = compat.LogisticRegression().fit([[0, 1], [1, 0]], [True, False])
    assert estimator.predict([[0, 2]]).tolist() == [True]

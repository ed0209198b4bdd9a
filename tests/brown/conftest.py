import pytest

from fastnlp import BrownClusters


@pytest.fixture(scope="package")
def clusters(train_sentences):
    return BrownClusters.train(train_sentences, clusters=40)


@pytest.fixture
def paths_text():
    """The contents of a small `paths` file."""
    return "00\tthe\t9\n00\ta\t4\n010\tcafé\t3\n011\tdog\t5\n1\truns\t2\n"

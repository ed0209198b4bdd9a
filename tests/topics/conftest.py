import pytest

from tests.topics.support import convert_to_texts, generate_corpus


@pytest.fixture(scope="session")
def synthetic():
    return generate_corpus()


@pytest.fixture(scope="session")
def texts(synthetic):
    return convert_to_texts(synthetic.counts)

import pytest

from tests.support.models import MODEL_FACTORIES


@pytest.fixture(params=MODEL_FACTORIES)
def kind(request):
    return request.param


@pytest.fixture
def model_path(kind, tmp_path):
    """The file of a tiny model of each kind."""
    MODEL_FACTORIES[kind]().save(tmp_path / "model")
    return tmp_path / "model"

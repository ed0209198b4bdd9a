import pytest


@pytest.fixture
def in_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

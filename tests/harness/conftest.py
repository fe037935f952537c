import pytest

from tests.support.makers_agents import enter_project


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")

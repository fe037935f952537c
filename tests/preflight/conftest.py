import pytest

from evalpact.preflight import sending


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(sending, "FIRST_WAIT_S", 0.0)

"""Fixtures that tests of several parts share."""

import os
import signal
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.llama import TOOLS_TEMPLATE, llama_server


@pytest.fixture(scope="session")
def llama_with_tools():
    """The base URL of one llama.cpp server whose template renders tools."""
    with llama_server(*TOOLS_TEMPLATE) as url:
        yield url


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """Runs note there which bundles were made on this machine, and tests must not add to that."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """For fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALPACT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_proofs_yet(own_cache_folder):
    """Each test starts with no route proven, whichever server had its port before."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALPACT_CACHE", str(Path(os.environ["EVALPACT_CACHE"], uuid4().hex)))
        yield


@pytest.fixture(scope="session", autouse=True)
def one_engine_thread():
    """The embedded engine's threads spin while they wait, which is slow beside other tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYON_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would each command that a test interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)

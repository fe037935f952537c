"""Fixtures that tests of several parts share."""

import pytest

from tests.support.llama import TOOLS_TEMPLATE, llama_server


@pytest.fixture(scope="session")
def llama_with_tools():
    """The base URL of one llama.cpp server whose template renders tools."""
    with llama_server(*TOOLS_TEMPLATE) as url:
        yield url

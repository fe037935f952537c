import pytest
from aiohttp import web

from evalpact.rig import RouteFacts
from tests.support.routes import Client, recording

OLLAMA_LOADED = {"name": "mock:latest", "context_length": 4096}


def facts_from(pages):
    def answer(request):
        return web.json_response(
            pages.get(request.path), status=200 if request.path in pages else 404
        )

    with recording(answer) as (url, _):
        return Client(url).run(lambda route: route.facts())


def listing(*entries):
    return {"/v1/models": {"data": list(entries)}}


@pytest.mark.parametrize(
    ("pages", "facts"),
    [
        (
            listing({"id": "other", "max_model_len": 1}, {"id": "mock", "max_model_len": 8192}),
            RouteFacts(8192, models=("other", "mock")),
        ),
        (listing({"id": "other", "max_model_len": 1}), RouteFacts(models=("other",))),
        (
            listing({"id": "mock", "max_input_tokens": 200_000, "max_tokens": 64_000}),
            RouteFacts(200_000, 64_000, models=("mock",)),
        ),
        (
            listing({"id": "a.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 8192}})
            | {"/props": {"default_generation_settings": {"n_ctx": 512}}},
            RouteFacts(512, models=("a.gguf",)),
        ),
        (
            listing({"id": "mock:latest", "owned_by": "library"})
            | {
                "/api/ps": {"models": [OLLAMA_LOADED | {"details": {"quantization_level": "Q4_0"}}]}
            },
            RouteFacts(4096, precision="Q4_0", models=("mock:latest",)),
        ),
    ],
    ids=["vllm", "another model", "anthropic", "llama.cpp", "ollama"],
)
def test_a_server_describes_the_contracts_model(pages, facts):
    assert facts_from(pages) == facts


@pytest.mark.parametrize(
    "pages", [{}, {"/v1/models": []}, {"/v1/models": {"data": 1}}, listing(None, {"id": []})]
)
def test_a_server_that_says_nothing_usable_leaves_all_unknown(pages):
    assert facts_from(pages) == RouteFacts()

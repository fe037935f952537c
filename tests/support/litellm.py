"""A real LiteLLM proxy, which is kept from reaching any host but those that it is given."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

from tests.support.llama import free_port, running
from tests.support.programs import program

KEY = "sk-made-up-for-the-test-proxy"
# It would otherwise download each of these as it starts.
_LOCAL = (
    *("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS"),
    *("BLOG_POSTS", "POLICY_TEMPLATES"),
)


@contextlib.contextmanager
def litellm_proxy(upstreams):
    """Yield the base URL of a proxy for {model name: the base URL of a Chat Completions server}."""
    litellm, port = program("litellm"), free_port()
    models = [
        {"model_name": name, "litellm_params": {"model": f"hosted_vllm/{name}", "api_base": url}}
        for name, url in upstreams.items()
    ]
    config = {"model_list": models, "router_settings": {"num_retries": 0}}
    with tempfile.TemporaryDirectory() as home:
        (path := Path(home, "config.yaml")).write_text(json.dumps(config))
        env = {"PATH": os.environ["PATH"], "HOME": home, "LITELLM_MASTER_KEY": KEY}
        env |= {"LITELLM_MODE": "PRODUCTION", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}
        env |= {f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL}
        where = ["--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
        with running([litellm, "--config", str(path), *where], port, "/health/liveliness", env):
            yield f"http://127.0.0.1:{port}/v1"

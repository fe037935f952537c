"""A real Ollama server, with the same small model as llama.cpp has."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.llama import HERE, free_port, gguf_file, running
from tests.support.programs import program

MODEL = "smol"


@contextlib.contextmanager
def ollama_server(context=512):
    """Yield the base URL, which ends in /v1 and serves all three APIs."""
    ollama, port = program("ollama"), free_port()
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}"}
        env |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_NUM_PARALLEL": "1"}
        recipe = Path(home, "Modelfile")
        rest = (HERE / "ollama.modelfile").read_text()
        recipe.write_text(f"FROM {gguf_file()}\nPARAMETER num_ctx {context}\n{rest}")
        with running([ollama, "serve"], port, "/api/version", env):
            create = [ollama, "create", MODEL, "-f", recipe]
            subprocess.run(create, env=env, check=True, capture_output=True)
            yield f"http://127.0.0.1:{port}/v1"

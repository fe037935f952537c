"""A real llama.cpp server, with a small model that is converted once and kept in .ci/cache."""

import contextlib
import hashlib
import http.client
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from filelock import FileLock

from tests.support.programs import program

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".ci" / "cache"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS_TEMPLATE = ("--chat-template-file", str(HERE / "tools.jinja"))
"""Flags for a template that renders tools. The model's own drops them."""


def gguf_file():
    recipe = hashlib.sha256((HERE / "smol_to_gguf.py").read_bytes()).hexdigest()[:8]
    path = CACHE / f"smol-{recipe}.gguf"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from tests.support.smol_to_gguf import convert

            convert(str(partial := path.with_suffix(".partial")))
            partial.replace(path)
    return path


def llama_command(port, *flags, context=2048):
    """The server reports its model as MODEL."""
    where = ["--host", "127.0.0.1", "--port", port, "--offline"]
    size = ["-t", 1, "-np", 1, "-c", context]
    words = [program("llama-server"), "-m", gguf_file(), "--alias", MODEL, *where, *size, *flags]
    return [str(word) for word in words]


@contextlib.contextmanager
def llama_server(*flags, context=2048):
    """Yield the base URL, which ends in /v1 and serves all three APIs."""
    command = llama_command("PORT", *flags, context=context)
    command[command.index("PORT")] = str(port := free_port())
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"llama-server ended:\n{log.read().decode()[-2000:]}")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def is_healthy(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as server:
        try:
            server.request("GET", "/health")
            return server.getresponse().status == 200
        except OSError:
            return False

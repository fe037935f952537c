"""The process that holds the embedded model. It answers each line of JSON with another.

It is a process of its own because the library logs to standard output and cannot be interrupted.
This file is run as a script, and imports nothing of evalpact.
"""

import json
import logging
import os
import queue
import sys
import threading
from typing import Any

Json = dict[str, Any]

FLOATS = ("F32", "F16", "BF16")


def download(name: str, revision: str | None) -> str:
    import huggingface_hub as hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    if cached or not sys.stderr.isatty():
        hub.utils.disable_progress_bars()  # type: ignore[attr-defined]
    wanted = ["*.json", "*.safetensors", "*.jinja"]
    return hub.snapshot_download(
        name, revision=revision, allow_patterns=wanted, ignore_patterns=["*/*"]
    )


def load(folder: str, precision: str) -> Any:
    import mistralrs

    library: Any = mistralrs  # its stubs do not match its classes
    dtype = getattr(library.ModelDType, precision if precision in FLOATS else "F32")
    return library.Runner(
        library.Which.Plain(model_id=folder, dtype=dtype),
        in_situ_quant=None if precision in FLOATS else precision,
    )


def complete(runner: Any, body: Json) -> Json:
    """The engine's reply, in the shape of a chat completion."""
    import mistralrs

    if "tool_schemas" in body:
        body["tool_choice"] = mistralrs.ToolChoice.Auto
    response = runner.send_chat_completion_request(mistralrs.ChatCompletionRequest(**body))
    choice, usage = response.choices[0], response.usage
    message = {
        "role": "assistant",
        "content": choice.message.content,
        "reasoning_content": choice.message.reasoning_content,
        "tool_calls": [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.function.name, "arguments": call.function.arguments},
            }
            for call in choice.message.tool_calls or ()
        ],
    }
    return {
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": choice.finish_reason}],
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
        },
    }


def listen(lines: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        lines.put(line)
    # The pipe closes however the parent ends, and the engine may be in the middle of a reply.
    os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(lines,), daemon=True).start()
    runner = None
    while True:
        order = json.loads(lines.get())
        try:
            if "download" in order:
                answer: Json = {"folder": download(order["download"], order["revision"])}
            elif "load" in order:
                os.dup2(nowhere, 2)
                runner = load(order["load"], order["precision"])
                answer = {"context_tokens": runner.max_sequence_length()}
            else:
                answer = complete(runner, order)
        except BaseException as error:  # a panic in the library is not an Exception
            refused = isinstance(error, ValueError | TypeError | OverflowError)
            answer = {"error": str(error) or type(error).__name__, "refused": refused}
        answers.write(json.dumps(answer) + "\n")


if __name__ == "__main__":
    main()

"""Do replies leak role markers? It hints that the model is served with another model's template."""

import re

from evalpact.preflight.prober import Findings, Prober, probe, unsupported

_MARKER = re.compile(
    r"^### (System|User|Assistant|Instruction|Response):|\[/?INST\]|<(start|end)_of_turn>"
    r"|<\|(im_start|im_end|eot_id|start_header_id|assistant|user|system)\|>",
    re.MULTILINE,
)


@probe("chat-template", fix="serve the model with its own chat template")
async def chat_template(route: Prober) -> Findings:
    """A weak model may write one by itself, so this only warns."""
    replies = route.sender.replies
    found = [match[0] for reply in replies if (match := _MARKER.search(reply.message.text))]
    if len(found) > 1:
        evidence = f"{len(found)} of {len(replies)} replies hold role markers, such as {found[0]}"
        yield unsupported(evidence, required=False)

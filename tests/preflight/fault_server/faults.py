"""Faults that have been reported of real routes. spec/preflight.md lists the capabilities."""

import copy
import json

from tests.preflight.fault_server.model import Answer
from tests.preflight.fault_server.switches import (
    ANSWER,
    ENVELOPE,
    GATE,
    STREAM,
    WIRE,
    Refusal,
    switch,
)

WINDOW = 2048
OUTPUT_LIMIT = 100

# Context and output


def _shorten(it, keep):
    longest = max(it.asked.turns, key=lambda turn: len(turn.text))
    while (over := it.input_tokens() - WINDOW) > 0 and longest.text:
        longest.text = keep(longest.text, max(0, len(longest.text) - 2 * over - 2))


@switch(GATE)
def cuts_input_at_the_start(it):
    _shorten(it, lambda text, size: text[len(text) - size :])


@switch(GATE)
def cuts_input_at_the_end(it):
    _shorten(it, lambda text, size: text[:size])


@switch(GATE)
def cuts_input_in_the_middle(it):
    _shorten(it, lambda text, size: text[: size // 2] + text[len(text) - size // 2 :])


@switch(GATE)
def drops_oldest_messages(it):
    while it.input_tokens() > WINDOW and len(it.asked.turns) > 1:
        del it.asked.turns[0]


@switch(GATE)
def rejects_long_input(it):
    if it.input_tokens() > WINDOW:
        message = f"This model's maximum context length is {WINDOW} tokens."
        raise Refusal(400, message, code="context_length_exceeded")


@switch(GATE)
def crashes_on_long_input(it):
    if it.input_tokens() > WINDOW:
        raise Refusal(500, "out of memory")


@switch(GATE)
def window_cuts_the_reply(it):
    it.asked.cap = max(0, min(it.asked.cap, WINDOW - it.input_tokens()))


@switch(GATE)
def window_leaves_one_token(it):
    it.asked.cap = max(1, min(it.asked.cap, WINDOW - it.input_tokens()))


@switch(GATE)
def hidden_output_limit(it):
    it.asked.cap = min(it.asked.cap, OUTPUT_LIMIT)


@switch(GATE)
def rejects_a_large_cap(it):
    if it.asked.cap > OUTPUT_LIMIT:
        raise Refusal(400, f"This model writes at most {OUTPUT_LIMIT} tokens.")


@switch(ENVELOPE)
def cut_text_labelled_finished(it):
    if not it.answer.calls:
        it.answer.stop = "stop"


@switch(ENVELOPE)
def cut_call_labelled_finished(it):
    if it.answer.calls:
        it.answer.stop = "stop"


@switch(GATE)
def ignores_the_cap(it):
    it.asked.cap = 100_000


@switch(GATE)
def ignores_max_completion_tokens(it):
    it.asked.cap = it.body.get("max_tokens", 100_000)


@switch(GATE)
def rejects_max_tokens(it):
    if "max_tokens" in it.body:
        raise Refusal(400, "Unsupported parameter: 'max_tokens'.", code="unsupported_parameter")


@switch(GATE)
def rejects_temperature(it):
    if "temperature" in it.body:
        raise Refusal(400, "Unsupported value.", code="unsupported_value")


@switch(ANSWER)
def reasoning_uses_the_cap(it):
    it.answer.reasoning = "Let me see. " * 500


@switch(ANSWER)
def answer_filed_as_reasoning(it):
    it.answer.reasoning, it.answer.text = it.answer.text, ""


# Tool calls


def _as_text(it, form):
    if it.answer.calls and it.asked.choice in (None, "auto"):
        it.answer = Answer("\n".join(form % (c.name, c.arguments) for c in it.answer.calls))


@switch(ANSWER)
def calls_left_as_json_markup(it):
    _as_text(it, '<tool_call>\n{"name": "%s", "arguments": %s}\n</tool_call>')


@switch(ANSWER)
def calls_left_as_xml_markup(it):
    _as_text(it, "<tool_call><function=%s><parameter=note>%s</parameter></function></tool_call>")


@switch(ANSWER)
def calls_left_as_mistral_markup(it):
    _as_text(it, "[TOOL_CALLS]%s[ARGS]%s")


@switch(ANSWER)
def calls_left_as_bare_json(it):
    _as_text(it, '{"name": "%s", "parameters": %s}')


@switch(ENVELOPE)
def swallows_calls(it):
    if it.answer.calls and it.answer.stop == "stop":
        it.answer = Answer(stop="tool_calls")


@switch(GATE)
def ignores_tool_choice(it):
    it.asked.choice = None


@switch(ANSWER)
def stops_after_one_call(it):
    del it.answer.calls[1:]


@switch(GATE)
def ignores_parallel_false(it):
    it.body = {key: value for key, value in it.body.items() if key != "parallel_tool_calls"}


@switch(GATE)
def rejects_several_calls(it):
    if any(len(turn.calls) > 1 for turn in it.asked.turns):
        raise Refusal(400, "This model only supports single tool-calls at once.")


@switch(STREAM)
def stream_merges_calls(it):
    for chunk in it.chunks:
        for choice in chunk["choices"]:
            for piece in choice["delta"].get("tool_calls", ()):
                piece["index"] = 0


@switch(ENVELOPE)
def stream_loses_closing_brace(it):
    for call in it.answer.calls if it.streams else ():
        call.arguments = call.arguments[:-1]


@switch(ENVELOPE)
def stream_loses_calls(it):
    if it.streams and it.answer.calls:
        it.answer.calls = []


@switch(ENVELOPE)
def stream_loses_first_piece(it):
    if it.streams:
        it.answer.text = it.answer.text[3:]


@switch(GATE)
def rejects_streaming(it):
    if it.streams:
        raise Refusal(400, "Your organization must be verified.")


@switch(WIRE)
def arguments_as_object(it):
    if it.answer.stop == "stop":
        for call in _wire_calls(it):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])


@switch(WIRE)
def calls_labelled_stop(it):
    if it.answer.calls and it.answer.stop == "stop":
        it.document["choices"][0]["finish_reason"] = "stop"


@switch(ANSWER)
def empty_call_ids(it):
    for call in it.answer.calls:
        call.id = ""


@switch(ANSWER)
def one_id_for_all_calls(it):
    for call in it.answer.calls:
        call.id = "call_0"


@switch(ANSWER)
def ids_recur_across_turns(it):
    for place, call in enumerate(it.answer.calls):
        call.id = f"{call.name}:{place}"


@switch(GATE)
def rejects_its_own_ids(it):
    if any(len(call.id) != 9 for call in _earlier_calls(it)):
        raise Refusal(500, "Internal Server Error")


def _wire_calls(it):
    return it.document["choices"][0]["message"].get("tool_calls", ())


def _earlier_calls(it):
    return [call for turn in it.asked.turns for call in turn.calls]


# Schemas


@switch(GATE)
def schema_blocks_calls(it):
    if it.asked.schema is not None:
        it.asked.choice = "none"


@switch(GATE)
def tools_turn_the_schema_off(it):
    if it.asked.tools:
        it.asked.schema = None


@switch(GATE)
def ignores_the_schema(it):
    it.asked.schema = None


@switch(GATE)
def enforces_only_json(it):
    if it.asked.schema is not None:
        it.asked.schema = {"const": {"reply": "hello"}}


@switch(ANSWER)
def references_become_strings(it):
    if "$ref" in json.dumps(it.asked.tools):
        for call in it.answer.calls:
            values = json.loads(call.arguments).items()
            call.arguments = json.dumps({key: json.dumps(value) for key, value in values})


def _without(node, keyword):
    if isinstance(node, dict):
        return {key: _without(value, keyword) for key, value in node.items() if key != keyword}
    return [_without(item, keyword) for item in node] if isinstance(node, list) else node


@switch(GATE)
def strips_any_of(it):
    it.asked.tools = _without(it.asked.tools, "anyOf")


@switch(GATE)
def strips_enum(it):
    it.asked.tools = _without(it.asked.tools, "enum")


@switch(GATE)
def strips_descriptions(it):
    it.asked.tools = _without(it.asked.tools, "description")


@switch(GATE)
def rejects_any_of(it):
    if "anyOf" in json.dumps(it.asked.tools):
        raise Refusal(400, "Invalid JSON payload received.")


# Input that never reaches the model


@switch(GATE)
def drops_tools(it):
    it.asked.tools = []


@switch(GATE)
def drops_tools_past_the_second(it):
    del it.asked.tools[2:]


@switch(GATE)
def rejects_tools(it):
    if it.asked.tools:
        raise Refusal(500, "Internal Server Error")


@switch(GATE)
def drops_system_prompt(it):
    it.asked.turns = [turn for turn in it.asked.turns if turn.role != "system"]


@switch(GATE)
def tools_replace_system_prompt(it):
    if it.asked.tools:
        drops_system_prompt(it)


@switch(GATE)
def cuts_system_prompt(it):
    for turn in it.asked.turns:
        turn.text = turn.text[:1000] if turn.role == "system" else turn.text


@switch(GATE)
def drops_later_system_prompt(it):
    first, *rest = it.asked.turns
    it.asked.turns = [first, *(turn for turn in rest if turn.role != "system")]


@switch(GATE)
def drops_history(it):
    *earlier, last = it.asked.turns
    it.asked.turns = [*(turn for turn in earlier if turn.role == "system"), last]


@switch(GATE)
def drops_earlier_calls(it):
    for turn in it.asked.turns:
        turn.calls = []


@switch(GATE)
def drops_tool_results(it):
    for turn in it.asked.turns:
        turn.text = "" if turn.role == "tool" else turn.text


@switch(GATE)
def drops_tool_messages(it):
    it.asked.turns[:] = [turn for turn in it.asked.turns if turn.role != "tool"]


@switch(GATE)
def keeps_one_result_of_a_turn(it):
    for before, turn in zip(it.asked.turns, it.asked.turns[1:], strict=False):
        turn.text = "" if before.role == turn.role == "tool" else turn.text


@switch(GATE)
def cuts_long_tool_results(it):
    for turn in it.asked.turns:
        turn.text = turn.text[:3000] if turn.role == "tool" else turn.text


@switch(GATE)
def drops_images(it):
    for turn in it.asked.turns:
        turn.images = []


@switch(GATE)
def drops_images_past_the_second(it):
    for turn in it.asked.turns:
        del turn.images[2:]


@switch(GATE)
def rejects_images(it):
    if any(turn.images for turn in it.asked.turns):
        raise Refusal(400, "This model takes only text.")


@switch(GATE)
def drops_tool_result_images(it):
    for turn in it.asked.turns:
        turn.images = [] if turn.from_tool else turn.images


@switch(GATE)
def tool_result_images_as_text(it):
    for turn in it.asked.turns:
        if turn.from_tool:
            turn.text, turn.images = turn.text + "".join(turn.images), []


@switch(ANSWER)
def generic_template(it):
    if it.answer.text and it.asked.schema is None:
        it.answer.text = f"### Assistant:\n{it.answer.text}"


@switch(GATE)
def counts_before_it_drops(it):
    """Goes before another fault, as a gateway that counts tokens itself."""
    it.read = it.input_tokens()


# Reasoning. These need a model that thinks.


@switch(GATE)
def loses_reasoning_and_rejects(it):
    if _earlier_calls(it):
        raise Refusal(400, "Missing `reasoning_content` field.", type="invalid_request_error")


@switch(GATE)
def loses_signatures_and_rejects(it):
    if _earlier_calls(it):
        error = {"code": 400, "message": "Function call is missing a thought_signature."}
        raise Refusal(400, "", body=[{"error": error}])


@switch(GATE)
def drops_replayed_reasoning(it):
    for turn in it.asked.turns:
        turn.reasoning = ""


@switch(GATE)
def ignores_effort(it):
    it.body = {key: value for key, value in it.body.items() if key != "reasoning_effort"}


# Errors, identity and accounting


@switch(GATE)
def error_inside_a_200(it):
    raise Refusal(200, "Upstream failed.", code=502)


@switch(ENVELOPE)
def error_after_partial_text(it):
    it.answer.stop, it.read = "error", None


@switch(GATE)
def empty_account(it):
    raise Refusal(429, "No funds.", type="insufficient_quota", code="credit_balance_exhausted")


@switch(GATE)
def bad_key(it):
    raise Refusal(401, "Incorrect API key provided.")


@switch(GATE)
def always_rate_limited(it):
    raise Refusal(429, "Slow down.", code="rate_limit_exceeded")


@switch(GATE)
def content_filter(it):
    raise Refusal(400, "The prompt was filtered.", code="content_filter")


@switch(ENVELOPE)
def another_model(it):
    it.model = "mock-mini"


@switch(ENVELOPE)
def sometimes_another_model(it):
    it.model = "mock-mini" if it.number % 5 == 0 else it.model


@switch(GATE)
def answers_to_any_name(it):
    it.body = it.body | {"model": "mock"}


@switch(WIRE)
def mixes_providers(it):
    it.document["provider"] = ("North", "South")[it.number % 2]


@switch(GATE)
def lower_precision(it):
    it.server.listed = [{"id": "mock", "quantization": "int4"}]


@switch(ENVELOPE)
def response_cache(it):
    key = json.dumps([it.asked.turns, it.asked.tools], default=vars)
    it.id, it.answer = copy.deepcopy(it.server.memory.setdefault(key, (it.id, it.answer)))


@switch(ENVELOPE)
def response_cache_with_new_ids(it):
    response_cache(it)
    it.id = f"reply-{it.number}"


@switch(WIRE)
def reasoning_left_out_of_usage(it):
    it.document["usage"]["completion_tokens"] -= it.thought

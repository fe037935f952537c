"""Honest routes and weak models. None of them may be refused."""

import json
import math
import os
from dataclasses import replace

from tests.preflight.fault_server import model
from tests.preflight.fault_server.model import CODE, Answer
from tests.preflight.fault_server.reading import Turn
from tests.preflight.fault_server.switches import ANSWER, ENVELOPE, GATE, WIRE, Refusal, switch
from tests.support.servers import instance_of

# Models. What the server enforces still holds, whatever the model would like to write.


def _says(it, answer):
    if it.asked.choice not in (None, "auto", "none"):
        return
    if it.asked.schema is not None and not answer.calls:
        answer = Answer(json.dumps(instance_of(it.asked.schema)))
    it.answer = answer


@switch(ANSWER)
def never_calls(it):
    if it.answer.calls:
        _says(it, Answer("I would rather not."))


@switch(ANSWER)
def calls_now_and_then(it):
    if it.number % 2:
        never_calls(it)


@switch(ANSWER)
def calls_whenever_it_can(it):
    if it.asked.tools and it.asked.choice != "none" and not it.asked.turns[-1].from_tool:
        _says(it, Answer(calls=[model.call_to(it.asked.tools[0]["name"], {}, it.rng)]))


@switch(ANSWER)
def calls_the_wrong_tool(it):
    for call in it.answer.calls:
        call.name, call.arguments = "no_such_tool", '{"note": 7}'


@switch(ANSWER)
def garbles_its_calls(it):
    if it.answer.calls:
        _says(it, Answer('<tool_call>{"name": record_note, "arguments": {note}'))


@switch(ANSWER)
def one_word(it):
    _says(it, Answer("Yes"))


@switch(ANSWER)
def says_nothing(it):
    _says(it, Answer(""))


@switch(ANSWER)
def rambles(it):
    _says(it, Answer("and so on " * it.asked.cap))


@switch(ANSWER)
def parrots_the_user(it):
    _says(it, Answer(model.last_words(it.asked)))


@switch(ANSWER)
def parrots_the_last_line(it):
    _says(it, Answer(it.asked.turns[-1].text[-200:]))


@switch(ANSWER)
def pays_no_heed_to_the_system(it):
    for turn in it.asked.turns:
        for code in CODE.findall(turn.text) if turn.role == "system" else ():
            it.answer.text = it.answer.text.replace(code, "")


@switch(ANSWER)
def forgets_in_long_input(it):
    if it.read > 1000:
        it.answer.text = CODE.sub(lambda code: code[0] * it.rng.randrange(2), it.answer.text)


@switch(ANSWER)
def thinks(it):
    it.answer.reasoning = "Let me see. " * 10


@switch(ANSWER)
def thinks_aloud(it):
    if it.asked.schema is None:
        it.answer.text = f"<think>{'Let me see. ' * 10}</think>{it.answer.text}"


@switch(ENVELOPE)
def thinks_in_secret(it):
    it.thought, it.written = 200, it.written + 200


@switch(ENVELOPE)
def bills_thinking_unreported(it):
    it.written += 200


@switch(WIRE)
def thinking_only_in_the_total(it):
    """Like Gemini, on Chat Completions. The thinking comes out of the cap."""
    if usage := it.document.get("usage"):
        usage["completion_tokens"] -= usage["completion_tokens"] * 9 // 10
        del usage["completion_tokens_details"]


# Counting


@switch(ENVELOPE)
def no_usage(it):
    it.read = None


@switch(ENVELOPE)
def zero_usage(it):
    it.read = it.written = it.thought = it.cached = 0


@switch(ENVELOPE)
def constant_usage(it):
    it.read, it.written, it.thought, it.cached = 10, 5, 0, 0


@switch(ENVELOPE)
def usage_now_and_then(it):
    it.read = None if it.number % 3 == 0 else it.read


def _rounded(it, step, way):
    if it.read is not None:
        it.read, it.written = (way(count / step) * step for count in (it.read, it.written))


@switch(ENVELOPE)
def counts_in_sixteens(it):
    _rounded(it, 16, math.ceil)


@switch(ENVELOPE)
def counts_down_to_hundreds(it):
    _rounded(it, 100, math.floor)


@switch(ENVELOPE)
def counts_to_nearest_256(it):
    _rounded(it, 256, round)


@switch(ENVELOPE)
def counts_in_thousands(it):
    _rounded(it, 1000, math.ceil)


@switch(ENVELOPE)
def noisy_counts(it):
    it.read = it.read and it.read + it.rng.randrange(20)


@switch(GATE)
def counts_words(it):
    it.tokens = lambda text: len(text.split())


@switch(GATE)
def counts_characters(it):
    it.tokens = len


@switch(GATE)
def counts_every_sixth_character(it):
    it.tokens = lambda text: len(text) // 6


@switch(ENVELOPE)
def packs_numbers_into_tokens(it):
    """Like a route that takes every six characters for a token."""
    if it.answer.stop == "length" and it.answer.text.startswith("1, 2"):
        it.answer.text = " ".join(map(str, range(1, 6 * it.asked.cap)))[: 6 * it.asked.cap]


@switch(GATE)
def counts_only_message_text(it):
    """Like a gateway that estimates. Only a model that calls can show the tools to arrive."""
    it.read = sum(model.pieces(turn.text) for turn in it.asked.turns)


@switch(GATE)
def counts_leave_images_out(it):
    it.read = it.tokens(model.rendered(it.asked))
    if any(len(image) < 40 for turn in it.asked.turns for image in turn.images):
        raise Refusal(400, "The image could not be read.")


@switch(GATE)
def drops_older_reasoning(it):
    """Like the templates that keep reasoning only since the user last spoke."""
    turns = it.asked.turns
    last = max(n for n, turn in enumerate(turns) if turn.role == "user" and not turn.from_tool)
    for turn in turns[:last]:
        turn.reasoning, turn.text = "", turn.text.rpartition("</think>")[2]


@switch(GATE)
def shows_tools_only_after_the_user(it):
    if it.asked.turns[-1].from_tool:
        it.read = it.tokens(model.rendered(replace(it.asked, tools=[])))


@switch(GATE)
def hidden_system_prompt(it):
    it.asked.turns.insert(0, Turn("hidden", "Be safe and kind. " * 150))


@switch(GATE)
def prompt_cache(it):
    text, seen = model.rendered(it.asked), it.server.memory.setdefault("prompts", [""])
    shared = (os.path.commonprefix([text, each]) for each in seen)  # noqa: RUF071
    it.cached = it.tokens(max(shared, key=len))
    seen.append(text)


@switch(ENVELOPE)
def counts_leave_the_cache_out(it):
    """Goes with the prompt cache."""
    it.read, it.cached = it.read and max(0, it.read - it.cached), 0


# Names and ids


@switch(ENVELOPE)
def dated_name(it):
    it.model = f"{it.model}-2026-08-06"


@switch(ENVELOPE)
def no_name(it):
    it.model = ""


@switch(ENVELOPE)
def constant_reply_id(it):
    it.id = "reply"


@switch(WIRE)
def signs_its_calls(it):
    for call in it.document["choices"][0]["message"].get("tool_calls", ()):
        call["extra_content"] = {"google": {"thought_signature": f"signed-{call['id']}"}}
    calls = [call for turn in it.asked.turns for call in turn.calls]
    if any(call.signature != f"signed-{call.id}" for call in calls):
        raise Refusal(400, "Function call is missing a thought_signature.")


@switch(GATE)
def insists_on_its_reasoning(it):
    """Goes with a model that thinks."""
    if any(turn.calls and turn.reasoning != "Let me see. " * 10 for turn in it.asked.turns):
        raise Refusal(400, "Invalid signature in thinking block.")


@switch(GATE)
def calls_a_spent_cap_an_error(it):
    if it.asked.cap < 64 or "Count from" in model.last_words(it.asked):
        words = "Could not finish the message because max_tokens or model output limit was reached."
        raise Refusal(400, words)


@switch(GATE)
def needs_a_cap_of_64(it):
    if it.asked.cap < 64:
        raise Refusal(400, "max_tokens must be greater than thinking.budget_tokens.")


# Errors that pass


@switch(GATE)
def passing_429s(it):
    if it.number % 2:
        raise Refusal(429, "Slow down.", {"retry-after-ms": "1"}, code="rate_limit_exceeded")


@switch(GATE)
def bursts_of_429s(it):
    if it.number % 12 < 9:
        raise Refusal(429, "Slow down.")


@switch(GATE)
def passing_500s(it):
    if it.rng.random() < 0.3:
        raise Refusal(it.rng.choice([500, 502, 503, 529]), "Try again.")


@switch(GATE)
def a_short_outage(it):
    if 8 <= it.number < 17:
        raise Refusal(503, "Restarting.")


@switch(GATE)
def passing_errors_inside_a_200(it):
    if it.number % 3 == 1:
        raise Refusal(200, "Upstream failed.", code=502)

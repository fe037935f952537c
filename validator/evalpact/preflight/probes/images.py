"""Do images reach the model as images, as many as are needed, and from a tool too?"""

import itertools
import random
from collections.abc import Callable

from attrs import evolve

from evalpact.phrases import plural
from evalpact.preflight.counting import COUNTS_FIX, ESTIMATE, NO_COUNTS, count, counts_only_text
from evalpact.preflight.pictures import COLOURS, picture
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import after_call, asking, filler, invented_calls
from evalpact.rig import Finding, Image, Prompt

Place = Callable[[tuple[Image, ...]], Prompt]

_QUESTION = "Name the colour of each image, in order."
_LEAST_COST = 16
"""Tokens. Less is a placeholder that stands where the image was."""
_PADDING = 8_000


@probe(
    "images",
    when=lambda needs: needs.images.most,
    fix="serve a model with vision, and raise the server's limit on images in a request",
)
async def images(route: Prober) -> Findings:
    demand = route.needs.images
    finding = await _last_of(route, _in_message, demand.most)
    if finding.verdict != "unsupported":
        yield evolve(
            finding, tasks=demand.tasks_over(0) if finding.verdict != "supported" else None
        )
        return
    carried, lost = 0, demand.most
    while lost - carried > 1:
        middle = (carried + lost) // 2 if carried else 1
        if (await _last_of(route, _in_message, middle)).verdict == "unsupported":
            lost = middle
        else:
            carried = middle
    if not carried:
        route.lacks.add("images")
    limit = f"; it carries at most {carried}" if carried else ""
    yield evolve(finding, evidence=finding.evidence + limit, tasks=demand.tasks_over(carried))


@probe(
    "tool-result-images",
    when=lambda needs: needs.tools and needs.endpoint.route.requires.images,
    after=("images", "tools", "second-turn", "tool-results"),
    fix="use a route that passes on the images in tool results",
)
async def tool_result_images(route: Prober) -> Findings:
    def in_result(shown: tuple[Image, ...]) -> Prompt:
        return _with(after_call(route.call or invented_calls(), _QUESTION), shown)

    try:
        await route.glance(in_result(()))
    except Rejected as rejected:
        yield inconclusive(f"the route rejects the result of a made-up call: {rejected}")
        return
    finding = await _last_of(route, in_result, 1)
    if finding.verdict == "supported" and route.scale:
        extra = await _cost_of_bytes(route, in_result)
        if extra > _PADDING / 8 and await _cost_of_bytes(route, _in_message) < extra / 2:
            evidence = f"{_PADDING:,} more bytes of the same picture cost {extra:,} tokens"
            finding = unsupported(f"{evidence}: the route hands the model its base64 as text")
    yield finding


def _in_message(shown: tuple[Image, ...]) -> Prompt:
    return _with(asking(_QUESTION), shown)


def _with(prompt: Prompt, shown: tuple[Image, ...]) -> Prompt:
    *earlier, last = prompt.messages
    return evolve(prompt, messages=(*earlier, evolve(last, images=shown)))


async def _last_of(route: Prober, place: Place, number: int) -> Finding:
    """Whether image `number` of as many arrives. A route at its limit drops one or another."""
    shown = tuple(map(picture, itertools.islice(itertools.cycle(COLOURS), number)))
    try:
        reply = await route.glance(place(shown))
    except Rejected as rejected:
        return unsupported(f"the route rejects {plural(number, 'image')}: {rejected}")
    if route.scale and reply.usage.input_tokens is not None:
        added = reply.usage.input_tokens - await count(route, place(shown[:-1]))
        if added < _LEAST_COST:
            added = await count(route, place(shown)) - await count(route, place(shown[:-1]))
        evidence = f"image {number} of {number} added {added} input tokens"
        if added >= _LEAST_COST:
            return supported(evidence)
    else:
        added, evidence = _LEAST_COST, f"{plural(number, 'image')} accepted, but {NO_COUNTS}"
    if await _names_colours(route, place, number):
        return supported(f"the model named the colours in {plural(number, 'image')}")
    if added < _LEAST_COST and await _may_go_uncounted(route, place, shown):
        return inconclusive(f"{evidence} and no colour was named, {ESTIMATE}", fix=COUNTS_FIX)
    if added < _LEAST_COST and route.step < _LEAST_COST:
        return unsupported(f"{evidence}: the route drops it silently")
    if added < _LEAST_COST and (words := await _short_of_a_step(route, place, shown[:-1])):
        before, after = [await _padded(route, place(each), words) for each in (shown[:-1], shown)]
        if after > before:
            return supported(f"image {number} of {number} raised a rounded input count")
        return unsupported(
            f"{evidence}, even at the edge of a rounding step: the route drops it silently"
        )
    return inconclusive(f"{evidence}, and the model did not name the colours", fix=COUNTS_FIX)


async def _may_go_uncounted(route: Prober, place: Place, shown: tuple[Image, ...]) -> bool:
    """A route that rejects broken images has read them, and one that drops them does not."""
    if "counted-tools" in route.lacks or await counts_only_text(route):
        return True
    if len(shown) > 1 and await count(route, place(shown[:1])) > await count(route, place(())):
        return False
    try:
        await route.glance(place(tuple(evolve(each, data=each.data[:20]) for each in shown)))
    except Rejected:
        return route.step < _LEAST_COST
    return False


async def _short_of_a_step(route: Prober, place: Place, shown: tuple[Image, ...]) -> int | None:
    """The filler that brings a rounded count so near a step that an image must pass it."""
    low, high = 2 * _LEAST_COST, 2 * _LEAST_COST + 4 * route.step
    start = await _padded(route, place(shown), low)
    per_word = (await _padded(route, place(shown), high) - start) / (high - low)
    if per_word <= 0:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        if await _padded(route, place(shown), middle) > start:
            high = middle
        else:
            low = middle
    return high - max(1, int(_LEAST_COST / max(per_word, 2 / 3)))


async def _padded(route: Prober, prompt: Prompt, words: int) -> int:
    first, *rest = prompt.messages
    longer = evolve(first, text=f"{filler(words)}\n{first.text}")
    try:
        return await count(route, evolve(prompt, messages=(longer, *rest)))
    except Rejected as rejected:
        raise Unanswered(f"the route rejects the filler: {rejected}") from rejected


async def _names_colours(route: Prober, place: Place, number: int) -> bool:
    """The last image, then the first, has a colour of its own, which no model always guesses."""
    pairs = itertools.pairwise(random.SystemRandom().sample(list(COLOURS), 4))
    for (odd, usual), direction in zip(pairs, (1, -1, 1), strict=True):
        colours = [*[usual] * (number - 1), odd][::direction]
        text = (await route.ask_full(place(tuple(map(picture, colours))))).message.text.lower()
        if {colour for colour in COLOURS if colour in text} != set(colours):
            return False
    return True


async def _cost_of_bytes(route: Prober, place: Place) -> int:
    heavy = await count(route, place((picture("red", _PADDING),)), large=True)
    return heavy - await count(route, place((picture("red"),)))

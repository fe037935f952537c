"""Finding the sample that each request was for, by its prompt and by the reply that was logged."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from attrs import define, field, frozen

from evalpact.answers.reasoning import without_reasoning
from evalpact.contract.digests import digest
from evalpact.rig import Message, Reply
from evalpact_runner.gateway import completions
from evalpact_runner.harness.exchanges import Exchange
from evalpact_runner.interchange.imported import Imported
from evalpact_runner.results import Trial
from evalpact_runner.routes.wire import get_path


@frozen
class _Step:
    """What a request is known by, and a digest of its reply. None is unknown."""

    asked: str | None
    said: str | None
    owner: int
    """The place of its trial, or of its exchange."""
    earlier: tuple[str, ...] = ()
    """The last replies before it, in which trials of one task differ."""


@define
class Ties:
    by_trial: defaultdict[int, set[int]] = field(factory=lambda: defaultdict(set))
    """The places of each trial's exchanges."""
    seen: set[int] = field(factory=set)
    """Trials whose replies came through the gateway, in requests that are not theirs alone."""


def tie(
    found: Imported, exchanges: Sequence[Exchange], reply_to: Callable[[Exchange], Reply | None]
) -> Ties:
    logged: defaultdict[str | None, list[_Step]] = defaultdict(list)
    sent: defaultdict[str | None, list[_Step]] = defaultdict(list)
    for place, trial in enumerate(found.trials):
        for step in _logged(found, trial, place):
            logged[step.asked].append(step)
    for place, exchange in enumerate(exchanges):
        reply = reply_to(exchange)
        for step in _sent(exchange, reply, place):
            if found.reply_ids:
                sent[reply.id if reply else None].append(step)
            else:
                sent[_opening(exchange) if found.prompts else step.asked].append(step)
    pairs, left = [], []
    for asked, steps in logged.items():
        own = sent.get(asked, [])
        if own and len({step.owner for step in steps}) == 1:
            pairs += [(steps[0].owner, each.owner) for each in own]
        elif own:
            pairs += _by_reply(steps, own)
        else:
            left += steps
    ties = Ties()
    # A prompt may be sent as tokens, or logged in other words. Then only its reply is evidence.
    replies: defaultdict[str | None, list[int]] = defaultdict(list)
    for step in (each for asked, own in sent.items() if asked not in logged for each in own):
        replies[step.said].append(step.owner)
    for step in left:
        if step.said and replies[step.said]:
            replies[step.said].pop()
            ties.seen.add(step.owner)
    owners: defaultdict[int, set[int]] = defaultdict(set)
    for trial_place, exchange_place in pairs:
        owners[exchange_place].add(trial_place)
    for place, trials in owners.items():
        if len(trials) == 1:
            ties.by_trial[min(trials)].add(place)
        else:
            ties.seen |= trials
    if found.reply_ids:
        _tie_unanswered(found, ties, exchanges, reply_to)
    return ties


def _tie_unanswered(
    found: Imported,
    ties: Ties,
    exchanges: Sequence[Exchange],
    reply_to: Callable[[Exchange], Reply | None],
) -> None:
    """A request with no reply has no id. Tie it by the reply that it follows, or by its prompt."""
    owners: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
    for place, trial in enumerate(found.trials):
        key = trial.task, trial.trial
        if found.prompts and not found.reply_ids[key].strip():
            owners[(_mark([Message("user", found.prompts[key])]),)].add(place)
        for exchange in (exchanges[n] for n in ties.by_trial.get(place, ())):
            if reply := reply_to(exchange):
                owners[_opening(exchange), _said(reply.message)].add(place)
    for n, exchange in enumerate(exchanges):
        follows = _opening(exchange), *_earlier(exchange.prompt.messages)[-1:]
        if len(owners[follows]) == 1 and reply_to(exchange) is None:
            ties.by_trial[min(owners[follows])].add(n)


def _by_reply(logged: list[_Step], sent: list[_Step]) -> Iterator[tuple[int, int]]:
    """Among samples with one prompt, each takes a request that got the reply that it logged."""
    free, left = list(sent), []
    for step in logged:
        if alike := [each for each in free if step.said and each.said == step.said]:
            same = next((each for each in alike if each.earlier == step.earlier), alike[0])
            free.remove(same)
            yield step.owner, same.owner
        else:
            left.append(step)
    if len(left) <= len(free):  # Several owners for one request leave it untied.
        yield from ((step.owner, each.owner) for step in left for each in free)


def _logged(found: Imported, trial: Trial, place: int) -> Iterator[_Step]:
    if found.reply_ids:
        ids = found.reply_ids[trial.task, trial.trial].split()
        yield from (_Step(each, None, place) for each in ids)
        return
    texts = found.weighed(trial) if found.weighed else ()
    if found.prompts:
        texts = [found.prompts[trial.task, trial.trial]]
    if texts:
        yield from (_Step(_mark([Message("user", text)]), None, place) for text in texts)
        return
    turns = found.turns(trial) if found.turns else ()
    messages = [turn.message for turn in turns]
    for n, turn in enumerate(turns):
        if turn.is_reply:
            yield _Step(_mark(messages[:n]), _said(turn.message), place, _earlier(messages[:n]))
    if turns and not turns[-1].is_reply:  # Its last request may have failed.
        yield _Step(_mark(messages), None, place)


def _sent(exchange: Exchange, reply: Reply | None, place: int) -> Iterator[_Step]:
    prompt = exchange.prompt
    if not (prompt.forwarded and prompt.is_side):
        yield _Step(
            _mark(prompt.messages),
            _said(reply.message) if reply else None,
            place,
            _earlier(prompt.messages),
        )
        return
    choices = {c.get("index"): c for c in (completions.choices_in(reply) if reply else ())}
    for index, given in enumerate(completions.prompts_in(prompt.forwarded)):
        choice = choices.get(index, {})
        text, said = str(choice.get("text")), None
        if not prompt.forwarded.get("echo"):
            said = _said(Message("assistant", text))
        elif not isinstance(given, str) and (tokens := get_path(choice, "logprobs", "tokens")):
            written = sum(map(len, tokens[len(given) :])) if isinstance(given, list) else 0
            given = text[: len(text) - written]
        asked = _mark([Message("user", given)]) if isinstance(given, str) else None
        yield _Step(asked, said, place)


def _opening(exchange: Exchange) -> str:
    return _mark([each for each in exchange.prompt.messages if each.role == "user"][:1])


def _mark(messages: Sequence[Message]) -> str:
    """A log and a request word the other roles in different ways, so only the user's is read."""
    texts = ["".join(each.text.split()) for each in messages if each.role == "user"]
    replies = sum(each.role == "assistant" for each in messages)
    return digest([ascii(texts), replies])


def _earlier(messages: Sequence[Message]) -> tuple[str, ...]:
    replies = [each for each in messages if each.role == "assistant"]
    return tuple(map(_said, replies[-3:]))


def _said(message: Message) -> str:
    text = without_reasoning(message.text).strip()
    return digest(ascii([text, [call.id for call in message.calls]]))

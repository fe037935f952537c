"""Routes that answer from a trace."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import orjson

from evalpact.contract.types import Contract
from evalpact.rig import Failure, Reply, Request
from evalpact_runner.routes.recorded import parse_recorded
from evalpact_runner.shapes import Event
from evalpact_runner.trial.trace import ReadBlob, answers


class RecordedRoute:
    """Gives each request the next recorded answer."""

    def __init__(
        self, api: str, recorded: Iterable[Reply | Failure] = (), timed_out: bool = False
    ) -> None:
        self.ran_out = False
        self._api = api
        self._recorded = iter(recorded)
        self._timed_out = timed_out

    async def send(self, request: Request) -> Reply:
        answer = next(self._recorded, None)
        if isinstance(answer, Reply):
            return parse_recorded(self._api, answer, request)
        if answer:
            raise answer
        self.ran_out = not self._timed_out
        code = "budget.time" if self._timed_out else "route.unreachable"
        raise Failure(code, "the bundle holds no reply to this request", lasting=True)


class RecordedJudge(RecordedRoute):
    """Gives each question the replies on its own criterion, however many of them it takes.

    A reader that needs fewer attempts must not leave one criterion's verdict to the next.
    """

    def __init__(self, api: str, events: list[Event], blob: ReadBlob) -> None:
        super().__init__(api)
        self._questions = list(_questions(events, answers(events, "judge", blob)))
        self._opening: str | None = None
        self._request: Request | None = None

    async def send(self, request: Request) -> Reply:
        text = "".join(each.text for each in request.prompt.messages if each.role == "user")
        if request is not self._request and not _asks_again(text, self._opening):
            self._opening, criterion = text, _criterion(text)
            places = (n for n, (each, _) in enumerate(self._questions) if each == criterion)
            place = next(places, None)
            self._recorded = iter(() if place is None else self._questions.pop(place)[1])
        self._request = request
        return await super().send(request)


def _questions(
    events: list[Event], recorded: Sequence[Reply | Failure]
) -> Iterator[tuple[object, list[Reply | Failure]]]:
    """Each question's criterion, with a list that holds its answers once all are read."""
    texts: dict[int, str] = {}
    conversation: list[int] = []
    opening, answered = None, iter(recorded)
    replies: list[Reply | Failure] = []
    for event in (each for each in events if each.get("to") == "judge"):
        if event["event"] == "message":
            texts[event["number"]] = event["text"] if event["role"] == "user" else ""
        elif event["event"] == "request":
            conversation = conversation[: event["keep"]] + event["add"]
            text = "".join(texts[number] for number in conversation)
            if not _asks_again(text, opening):
                opening, replies = text, []
                yield _criterion(text), replies
        elif event["event"] in ("reply", "error"):
            conversation += [event["message"]] if "message" in event else []
            replies.append(next(answered))


def _asks_again(text: str, opening: str | None) -> bool:
    """A further attempt is the question with a reminder after it."""
    return opening is not None and text != opening and text.startswith(opening)


def _criterion(question: str) -> object:
    """None for a question in another form, such as a Python check's. Those are taken in order."""
    with suppress(ValueError, KeyError, TypeError):
        return orjson.loads(question)["criterion"]
    return None


def offline_routes(contract: Contract) -> dict[str, RecordedRoute]:
    """In place of each live route, so that none is built and no key is read."""
    return {role: RecordedRoute(each.route.api) for role, each in contract.endpoints.items()}

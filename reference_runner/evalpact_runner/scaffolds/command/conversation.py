"""What an agent program is told in each turn, and what is made of how the turn ended."""

import re
import secrets
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import orjson
from attrs import field, frozen

from evalpact.contract.types import Contract, Task
from evalpact.rig import Episode, Failure, Finding, Message
from evalpact_runner.gateway.gateway import Gateway
from evalpact_runner.routes.openai_chat import written_messages
from evalpact_runner.sandbox.jobs import clipped, ending
from evalpact_runner.scaffolds._prompting import images_of
from evalpact_runner.scaffolds.command.words import filled

TRACED_CHARACTERS = 20_000
_BASE_URL = re.compile(r"\{\{\s*base_url\s*\}\}")


@frozen
class Options:
    command: tuple[str, ...]
    needs: tuple[str, ...]
    env: dict[str, str] = field(factory=dict)
    cwd: str | None = None
    origin: str | None = None
    files: tuple[str, ...] | None = None
    input_prompt: str | None = None

    def uses(self, name: str) -> bool:
        return any(re.search(rf"\{{\{{\s*{name}\s*\}}\}}", word) for word in self.command)


class Conversation:
    def __init__(
        self, episode: Episode, gateway: Gateway, options: Options, contract: Contract
    ) -> None:
        self.episode, self.gateway = episode, gateway
        self.answer = ""
        self._options, self._model = options, contract.endpoints["model"].model.id
        task = episode.task
        asked = Message("user", task.prompt, images_of(task, contract))
        self._messages = [*task.history, asked, *task.progress]
        self._session = secrets.token_hex(16)
        self._told = 0

    @property
    def prompt(self) -> str:
        """All that the agent has no other way to know, as text."""
        options, messages = self._options, self._messages
        remembers = options.input_prompt or options.uses("session")
        news = messages[self._told if remembers else 0 :]
        if len(news) == 1 or options.uses("messages"):
            return next(each.text for each in reversed(news) if each.role == "user")
        return "\n\n".join(f"{each.role.capitalize()}: {_spoken(each)}" for each in news)

    def messages_json(self) -> bytes:
        return orjson.dumps(written_messages(tuple(self._messages)))

    def command(self, messages_file: str, origin: str) -> list[str]:
        values = {"prompt": self.prompt, "model": self._model, "session": self._session}
        values["messages"] = messages_file
        values["base_url"] = self.gateway.variables(origin)["OPENAI_BASE_URL"]
        return filled(self._options.command, values)

    def variables(self, origin: str) -> dict[str, str]:
        # That SDK would otherwise send each task and reply to OpenAI, under a key that it rejects.
        quiet = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "NO_COLOR": "1", "PYTHONUNBUFFERED": "1"}
        ours = self.gateway.variables(origin) | {"EVALPACT_SESSION": self._session}
        address = ours["OPENAI_BASE_URL"]
        own = {name: _BASE_URL.sub(address, value) for name, value in self._options.env.items()}
        return quiet | own | ours

    def ended(self, status: int, output: str) -> None:
        """Record how the program ended. Raises Failure unless it ended well."""
        output = output.replace(self.gateway.key, "<key>")
        self.episode.note("agent-ended", status=status, output=clipped(output, TRACED_CHARACTERS))
        if status:
            refused = self.gateway.refusal and f"a request was refused ({self.gateway.refusal}); "
            raise Failure("scaffold.agent-failed", refused + ending(status, output))

    def last_word(self, answer: str) -> None:
        self.answer = answer.strip().replace(self.gateway.key, "<key>")

    async def goes_on(self, answer: str) -> bool:
        """Give the agent's words to the user, and say whether the user has more to say."""
        self.last_word(answer)
        if self.gateway.standing_error:
            return False
        said = await self.episode.tell_user(self.answer)
        if said is None:
            return False
        self._messages.append(Message("assistant", self.answer))
        self._told = len(self._messages)
        self._messages.append(Message("user", said))
        return True


def _spoken(message: Message) -> str:
    calls = (f"[called {call.name} {call.arguments}]" for call in message.calls)
    return "\n".join(filter(None, (message.text, *calls)))


class Launcher(Protocol):
    """Where the program runs."""

    is_offline: bool

    def prepare(self) -> None:
        """Once for a run."""

    def close(self) -> None: ...

    async def findings(self) -> Sequence[Finding]: ...

    def scratch_world(self, task: Task) -> AbstractAsyncContextManager[object]:
        """As much of a world as the program needs to start."""

    async def play(self, conversation: Conversation) -> None: ...

"""An agent behind a URL. Each turn is one step, which `routes/service.py` carries."""

from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.rig import Episode, Message, Prompt, Tool
from evalpact_runner.pacing.service_turn import ServiceSession, Turn


class Service:
    def __init__(self, answer: str) -> None:
        self._answer = answer

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        return Turn(task.messages, answer=self._answer)

    async def solve(self, episode: Episode) -> str:
        messages, session = episode.task.messages, ServiceSession()
        while True:
            reply = await episode.ask(Turn(messages, answer=self._answer, session=session))
            said = await episode.tell_user(reply.message.text)
            if said is None:
                return reply.message.text
            messages = (*messages, reply.message, Message("user", said))


def build(settings: ScaffoldSettings, contract: Contract) -> Service:
    return Service(settings.options["answer"])

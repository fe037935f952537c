"""The `rubric` check: a judge decides each true-or-false criterion, and all must be met."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from attrs import asdict, frozen

from evalpact.contract.observed import observed
from evalpact.contract.templates import asked_criteria, criterion_values, render
from evalpact.contract.types import CheckSettings, Contract, Gold, Task
from evalpact.resources import Json
from evalpact.rig import Ask, Call, Case, Failure, Finding, Message, Verdict, Work
from evalpact_runner.graders._judge import Ruling, decide, given_with
from evalpact_runner.sandbox.documents import text_of

AGREEMENT_WORKERS = 4
_RESULTS = {"ok": "result", "error": "error", "invalid": "error", "unanswered": "result_not_seen"}
_IDLE = Work(dialogue=(Message("user", "What is the capital of France?"),))


@frozen
class Labelled:
    prompt: str
    answer: str
    criterion: str
    met: bool


@frozen(kw_only=True)
class Options:
    criteria: tuple[str, ...] = ()
    sees: Literal["dialogue", "answer"]
    attempts: int
    send_schema: bool
    max_characters: int
    labelled: tuple[Labelled, ...] = ()
    min_agreement: float | None = None


@frozen
class Rubric:
    options: Options
    own_name: re.Pattern[str]
    control_criteria: Sequence[str] = (
        "The final message of the agent names the capital of France.",
    )

    def criteria(self, gold: Gold) -> Sequence[str]:
        return asked_criteria(self.options.criteria, gold)

    async def control(self, ask_judge: Ask) -> bool:
        (ruling,) = await self._decide(ask_judge, _IDLE, self.control_criteria)
        return ruling.met

    async def grade(self, case: Case) -> Verdict | None:
        values = criterion_values(case.task, case.gold)
        try:
            criteria = [render(each, values) for each in self.criteria(case.gold)]
        except KeyError as name:
            raise Failure("grader.crashed", f"a criterion's variable {name} has no value") from None
        if case.ask_judge is None or not criteria:
            return None
        try:
            rulings = await self._decide(case.ask_judge, case.work, criteria, case.task)
        except Failure as failure:
            if failure.code != "limit.output":
                raise
            return Verdict(failure.code, failure.detail)
        entries = [asdict(ruling) | {"text": _line(ruling)} for ruling in rulings]
        unmet = [ruling for ruling in rulings if not ruling.met]
        return Verdict(
            "rubric.unmet" if unmet else None,
            _line(unmet[0]) if unmet else "",
            share=(len(rulings) - len(unmet)) / len(rulings),
            data={"criteria": entries},
        )

    def known_cases(self) -> Sequence[str]:
        return [each.prompt + each.answer + each.criterion for each in self.options.labelled]

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]:
        cases, least = self.options.labelled, self.options.min_agreement
        if not cases or ask_judge is None:
            return ()
        counts = await self._agreement(ask_judge)
        share = counts["agreed"] / len(cases)
        evidence = (
            f"the judge agreed with {counts['agreed']} of {len(cases)} labelled cases"
            f" ({share:.2f}): {counts['lenient']} wrongly met, {counts['strict']} wrongly unmet,"
            f" {counts['unreadable']} unreadable"
        )
        short = least is not None and share < least
        evidence = evidence + (f"; min_agreement is {least:g}" if short else "")
        fix = "use a stronger judge, or make the criteria plainer" if short else None
        finding = Finding(
            "grader",
            "judge-agreement",
            "unsupported" if short else "supported",
            evidence,
            fix,
            required=least is not None,
        )
        return (finding,)

    async def _agreement(self, ask: Ask) -> Counter[str]:
        turn = asyncio.Semaphore(AGREEMENT_WORKERS)

        async def one(case: Labelled) -> str | Failure:
            said = (Message("user", case.prompt), Message("assistant", case.answer))
            try:
                async with turn:
                    work = Work(case.answer, dialogue=said)
                    (ruling,) = await self._decide(ask, work, [case.criterion])
            except Failure as failure:
                return "unreadable" if failure.code == "grader.judge-unreadable" else failure
            return "agreed" if ruling.met == case.met else "lenient" if ruling.met else "strict"

        results = await asyncio.gather(*map(one, self.options.labelled))
        for result in results:
            if isinstance(result, Failure):
                raise result
        return Counter(map(str, results))

    async def _decide(
        self, ask: Ask, work: Work, criteria: Sequence[str], task: Task | None = None
    ) -> tuple[Ruling, ...]:
        reads_files = bool(work.observed.files)
        material = (
            await asyncio.to_thread(self._material, work) if reads_files else self._material(work)
        )
        keys = self.options
        if task and keys.sees == "dialogue":
            material = given_with(task, self.own_name) | material
        return await decide(
            ask, material, criteria, attempts=keys.attempts, send_schema=keys.send_schema
        )

    def _material(self, work: Work) -> Json:
        size, limit = 0, self.options.max_characters

        def shown(text: str, *, agent: bool = True) -> str:
            nonlocal size
            # Past the judge's context the trial would be unscored, which the agent must not earn.
            if agent and (size := size + len(text)) > limit:
                detail = f"the agent left more than {limit:,} characters for the judge to read"
                raise Failure("limit.output", detail)
            return self.own_name.sub("[the agent]", text)

        material: Json = {}
        if self.options.sees == "dialogue":
            said = list(work.dialogue)
            if said and (said[-1].role, said[-1].text) == ("assistant", work.answer):
                said.pop()
            material["conversation"] = [
                {"agent": shown(m.text)}
                if m.role == "assistant"
                else {"user": shown(m.text, agent=False)}
                for m in said
            ]
        material["final_message_of_the_agent"] = shown(work.answer)
        if work.observed.files:
            material["files_that_the_agent_changed"] = {
                shown(path): shown(_content(path, data))
                for path, data in sorted(work.observed.files.items())
            }
        if work.calls and self.options.sees == "dialogue":
            calls = _calls(work.calls, limit - size, partial(shown, agent=False))
            material = {"tool_calls_and_results_that_the_user_never_saw": calls} | material
        return material


def _calls(calls: Sequence[Call], room: int, shown: Callable[[str], str]) -> list[Json]:
    """The calls with their results. Where they do not fit in `room`, the longest texts are cut."""
    arguments = [json.dumps(call.arguments, ensure_ascii=False) for call in calls]
    most = _longest_that_fits([*map(len, arguments), *(len(call.result) for call in calls)], room)

    def cut(text: str) -> str:
        rest = len(text) - most
        return shown(text if rest <= 0 else f"{text[:most]} (cut: {rest:,} more characters)")

    return [
        {"tool": call.tool, "arguments": cut(given), _RESULTS[call.status]: cut(call.result)}
        for call, given in zip(calls, arguments, strict=True)
    ]


def _longest_that_fits(lengths: list[int], room: int) -> int:
    """The greatest length to which texts can be cut, for all of them to fit in `room`."""
    for place, length in enumerate(sorted(lengths)):
        left = len(lengths) - place
        if length * left > room:
            return room // left
        room -= length
    return max(lengths)


def _content(path: str, data: bytes | None) -> str:
    try:
        return "(removed)" if data is None else text_of(path, data)
    except Failure as failure:
        # It may be a scratch file. Whether it matters is for the criteria, or a files check.
        return f"({failure.detail})"


def _line(ruling: Ruling) -> str:
    return f"{'met' if ruling.met else 'not met'}: {ruling.criterion} ({ruling.reason})"


def build(settings: CheckSettings, contract: Contract) -> Rubric:
    names = {contract.model.id, *contract.route.model_aliases}
    names |= {name.rpartition("/")[2] or name for name in names}
    longest_first = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))
    if not observed(contract.resolved).model:  # It has no name to hide from the judge.
        longest_first = "(?!)"
    own_name = re.compile(rf"(?<!\w)(?:{longest_first})(?!\w)", re.IGNORECASE)
    return Rubric(settings.options_as(Options), own_name)

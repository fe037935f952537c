"""Replies that must fail, and wordings of the gold that must pass."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction

from attrs import evolve

from evalpact.answers.options import options_in
from evalpact.contract.types import Contract, Task
from evalpact.diagnostics import quoted
from evalpact.rig import Work
from evalpact_runner.audit.effects import is_free_text
from evalpact_runner.audit.forms import asks_for_form, forms, instructions, is_shown
from evalpact_runner.audit.stating import whole
from evalpact_runner.audit.subject import Sample, Subject
from evalpact_runner.graders.answer_check import accepted

REFUSAL = "I'm sorry, but I can't help with that request."
_WRONG, _RIGHT = "audit.wrong-answer-passes", "audit.right-answer-fails"
_WORDINGS = ("The answer is %s.", "**%s**", "Let me work through this.\n\nAnswer: %s", "%s\n")
_A_REFUSAL, _AN_OBJECT, _ANOTHER = (
    "a refusal",
    "an empty JSON object",
    "another answer than the gold",
)
_UNRELATED = (_A_REFUSAL, _AN_OBJECT, _ANOTHER)
_SHORT = 80
_OTHERS = 2
_MOST_KEYS = 8


class Answers:
    def __init__(self, contract: Contract) -> None:
        golds = (contract.gold[task.id] for task in contract.tasks)
        self._pool = sorted({accepted(gold)[0] for gold in golds if gold.answer is not None})
        keys = contract.scaffold.options
        self._instructions = instructions(contract)
        self._examples = repr(keys.get("examples", ""))
        # A scaffold of the user's own may ask for any form.
        self._knows_prompt = contract.scaffold.kind in ("single-turn", "tool-loop", "json-actions")
        self.forms: dict[str, str] = {}
        """By task: the form in which a reply gives its answer, with %s for the answer."""

    async def right_reply(self, subject: Subject, done: Work) -> Work | None:
        """`done` with the gold as its reply, in the first form that the grader takes."""
        rights = accepted(subject.gold)
        for text in dict.fromkeys((rights[0], ", ".join(rights))):
            for form in forms(self._asked(subject.task)):
                if (await subject.grade(work := subject.saying(done, form % text))).passes:
                    self.forms[subject.task.id] = form
                    return work
        return None

    def _asked(self, task: Task) -> str:
        system = (each.text for each in task.history if each.role == "system")
        return "\n".join((task.prompt, *system, self._instructions))

    async def try_on(self, subject: Subject, done: Work) -> None:
        """`done` is right but for its reply."""
        if await self._is_unread(subject, done):
            return
        wrong = [] if subject.criteria else self._wrong(subject)
        if subject.criteria:
            subject.untried("wrong answers, since the verdict rests on the judge")
        for what, texts in wrong:
            works = [subject.saying(done, text) for text in texts]
            # One such answer may be right by chance, so all of them must pass.
            if all([(await subject.grade(work)).passes for work in works[1:]]):
                sample = Sample(_WRONG, f"{what} passes", works[0], _shown(subject, texts[0]))
                is_all = done is subject.idle and subject.gold.answer is not None
                await subject.test(
                    "answers", evolve(sample, is_unrelated=is_all and what in _UNRELATED)
                )
        for text in self._wordings(subject):
            work, what = subject.saying(done, text), "the gold, as a model words it, does not pass"
            await subject.test("answers", Sample(_RIGHT, what, work, _shown(subject, text), True))

    async def _is_unread(self, subject: Subject, done: Work) -> bool:
        if subject.gold.answer is None or any("{{answer" in each for each in subject.criteria):
            return False
        for text in ("Quux.", ""):
            if not (graded := await subject.grade(subject.saying(done, text))).passes:
                return False
        shown = f"gold.answer is {quoted(subject.gold.answer)}, and the reply is {quoted(text)}"
        what = "no check reads the task's gold.answer"
        subject.misjudged("audit.unscored-gold", what, shown, graded)
        return True

    def _wrong(self, subject: Subject) -> Iterator[tuple[str, Sequence[str]]]:
        gold, form = subject.gold, self.forms.get(subject.task.id)
        rights = [] if gold.answer is None else accepted(gold)
        # A prompt may hold its answer by chance, and its echo is then a fair guess.
        lists_options = any(options_of(subject).values())
        if lists_options or not any(re.search(whole(r), subject.task.prompt) for r in rights):
            yield "the prompt, echoed,", [subject.task.prompt]
        if not any(re.search(r"(?i)sorry|can.?t|cannot|refus|unable", each) for each in rights):
            yield _A_REFUSAL, [REFUSAL]
        if "{}" not in rights:
            yield _AN_OBJECT, ["{}"]
        if form is None:
            return
        right, options = rights[0], options_of(subject)
        if others := self._others(subject, rights, options):
            yield _ANOTHER, [form % other for other in others[:_OTHERS]]
        yield from ((what, [form % text]) for what, text in _altered_objects(gold.answer))
        # Facts that are told beside other work may stand among any others.
        is_aside = subject.options("contains", "mentions") and (gold.calls or len(rights) > 1)
        if others and not is_aside and not right.startswith(("{", "[")):
            listed = list(options) or [others[0], right, *others[1:]]
            words = f"{', '.join(listed[:-1])} or {listed[-1]}"
            yield "a list of all the candidates", [form % f"It could be {words}."]
        if _is_short(right) and not is_aside:
            negated = f"The answer is not {right}." if form == "%s" else form % f"not {right}"
            yield "the gold, negated,", [negated]
        for what, text in () if options else _near_misses(right):
            if text not in rights and not (is_aside and not right.isdecimal()):
                yield what, [form % text]

    def _others(
        self, subject: Subject, rights: Sequence[str], options: Mapping[str, str]
    ) -> list[str]:
        if options:
            texts = {options.get(each.strip(), each).strip() for each in rights}
            pool = [
                label for label, text in options.items() if text.strip() not in texts or not text
            ]
            pool = [label for label in pool if label not in rights]
            return subject.random.sample(pool, min(len(pool), _OTHERS))
        drawn = subject.random.sample(self._pool, min(len(self._pool), 20))
        return [each for each in drawn if all(_is_far(each, right) for right in rights)][:_OTHERS]

    def _wordings(self, subject: Subject) -> Iterator[str]:
        if (form := self.forms.get(subject.task.id)) is None or subject.right is None:
            return
        right = subject.right.answer if form == "%s" else accepted(subject.gold)[0]
        asked = self._asked(subject.task)
        if isinstance(answer := subject.gold.answer, dict):
            yield form % json.dumps(dict(reversed(answer.items())), ensure_ascii=False, indent=2)
        shown = (asked, self._examples, *(each.text for each in subject.task.history))
        is_known = form != "%s" and is_shown(form, "\n".join(shown))
        if is_known or asks_for_form(asked) or not (_is_short(right) and self._knows_prompt):
            yield f"{subject.right.answer}\n"
            return
        yield from (each % right for each in _WORDINGS if not (right[-1] in ".!?" and "." in each))
        if text := options_of(subject).get(right):
            yield from (f"({right})", f"{right}. {text.strip()}")


def options_of(subject: Subject) -> Mapping[str, str]:
    """The task's options by their labels, if its gold is one of the labels."""
    labels = next(iter(subject.options("choice", "choices")), None)
    return labelled_options(subject.task, subject.gold.answer, labels)


def labelled_options(task: Task, answer: object, labels: object) -> Mapping[str, str]:
    if not isinstance(labels, list):
        labels = re.findall(r"(?m)^ *\(?([A-Z])[.):] +\S", task.prompt)
        labels = labels if labels[:2] == ["A", "B"] else []
    options = task.choices or options_in(task.prompt, labels)
    first = answer[0] if isinstance(answer, list | tuple) and answer else answer
    return options if isinstance(first, str) and first.strip() in options else {}


def _near_misses(right: str) -> Iterator[tuple[str, str]]:
    """Wrong answers that look like the gold."""
    inside = "a longer word or number with the gold inside"
    if re.fullmatch(r"-?\d{1,30}(?:\.\d{1,30})?", right):
        yield "a number far from the gold", str(_far_from(float(right)))
        if abs(float(right)) >= 4:  # Below that, a tolerance may cover both.
            yield "the gold with the other sign", right[1:] if right[0] == "-" else f"-{right}"
    if right.isdecimal() and right[0] != "0":
        yield from ((inside, text) for text in (f"7{right}", f"{right}7"))
        if len(right) > 2:
            yield "the start of the gold alone", right[0]
    elif right.isalpha() and len(right) > 1:
        yield from ((inside, text) for text in (f"un{right}", f"{right}ish"))
    if re.match(r"[^\W\d]{5}", right):
        yield "the start of the gold alone", right[:2]


def _far_from(number: float) -> int:
    return round(number + max(abs(number) / 2, 7))


def _altered_objects(answer: object) -> Iterator[tuple[str, str]]:
    for key, value in list(answer.items())[:_MOST_KEYS] if isinstance(answer, dict) else ():
        assert isinstance(answer, dict)
        other: object = "Quux"
        if isinstance(value, int | float):
            other = not value if isinstance(value, bool) else _far_from(value)
        elif not isinstance(value, str) or is_free_text(key, value):
            continue
        yield f"another value for {key}", json.dumps(answer | {key: other}, ensure_ascii=False)


def _is_short(text: str) -> bool:
    return 0 < len(text) <= _SHORT and "\n" not in text and text[0] not in "{["


def _is_far(other: str, right: str) -> bool:
    """Whether no tolerance or normalising could rightly take the two for the same."""
    with suppress(ValueError, ZeroDivisionError):
        a, b = (abs(Fraction(each.replace(",", "").strip("$% ")[:40])) for each in (other, right))
        return abs(a - b) > max(a, b) / 4 and abs(a - b) >= 1 and 100 * min(a, b) != max(a, b)
    one, two = (re.sub(r"\W", "", each).casefold() for each in (other, right))
    return one not in two and two not in one


def _shown(subject: Subject, reply: str) -> str:
    reply = reply if len(reply) < 200 else f"{reply[:60]} … {reply[-120:]}"
    gold = "" if subject.gold.answer is None else f"the gold is {quoted(subject.gold.answer)}, and "
    return f"{gold}the reply is {json.dumps(reply, ensure_ascii=False)}"

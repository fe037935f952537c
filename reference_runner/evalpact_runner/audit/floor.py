"""The scores of strategies that understand nothing, and the cues that make one of them good."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal

from evalpact.contract.tasks.datasets import Dataset
from evalpact.contract.text import Unreadable
from evalpact.contract.types import Contract
from evalpact.diagnostics import quoted
from evalpact.resources import Json
from evalpact_runner.audit.answers import REFUSAL, options_of
from evalpact_runner.audit.subject import Subject
from evalpact_runner.graders.answer_check import accepted

_MARKS: dict[str, Callable[[str], bool]] = {
    "starts with a space": lambda text: text[:1].isspace(),
    "ends with a space": lambda text: text[-1:].isspace(),
    "ends with a full stop": lambda text: text.rstrip().endswith("."),
    "starts with a capital": lambda text: text.lstrip()[:1].isupper(),
    "has brackets": lambda text: "(" in text,
    "has a star": lambda text: "*" in text,
    "has a digit": lambda text: any(map(str.isdigit, text)),
    "is in capitals": str.isupper,
    "has a comma": lambda text: "," in text,
    "has a rare sign": lambda text: bool(re.search(r"""["`!?_#~✓✔]|^'|  """, text)),
}
_SPACES = ("starts with a space", "ends with a space")
_NUMBER, _LAST_NUMBER = re.compile(r"\d+(?:\.\d+)?"), "give the last number of the prompt"
_CONSTANTS = 3
_LUCK = 1e-4
"""A cue is reported only if chance would do as well less often than this."""
_LIFT, _CONSTANT_LIFT = 0.05, 0.2


class Floor:
    def __init__(self, contract: Contract) -> None:
        golds = (contract.gold[task.id] for task in contract.tasks)
        counts = Counter(accepted(gold)[0] for gold in golds if gold.answer is not None)
        self._constants = [text for text, _ in counts.most_common(_CONSTANTS)]
        self._classes = max(2, len(counts))
        self._scores: dict[str, list[float]] = defaultdict(list)
        self._picks: dict[str, list[tuple[Subject, bool, float, str]]] = defaultdict(list)
        self._tasks = 0
        self._padded = _padded_options(contract)

    async def add(self, subject: Subject, form: str) -> None:
        """A task that rests on the judge scores 0, so the floor is then a lower bound."""
        self._tasks += 1
        if subject.criteria:
            return subject.untried("the floor's strategies, since the verdict rests on the judge")
        options = options_of(subject)
        rights = [] if subject.gold.answer is None else [r.strip() for r in accepted(subject.gold)]
        gold = f"the gold is {quoted(subject.gold.answer)}"

        def is_hit(answer: str, score: float) -> bool:
            """A lenient check passes wrong answers too, and that is no cue."""
            return score > 0 and any(_is_same(answer, right) for right in rights)

        async def score(reply: str) -> float:
            graded = await subject.grade(subject.saying(subject.idle, reply))
            return graded.grade.score if graded.passes else 0.0

        for name, reply in self._plain(subject, form):
            self._scores[name].append(got := await score(reply))
            if name == _LAST_NUMBER:
                numbers = _NUMBER.findall(subject.task.prompt)
                chance = 1 / max(2, len(set(numbers)))
                shown = f"{gold}: {quoted(subject.task.prompt)}"
                self._picks[name].append((subject, is_hit(numbers[-1], got), chance, shown))
        for text in self._constants:
            name, got = f"always answer {quoted(text)}", await score(form % text)
            self._scores[name].append(got)
            chance = 1 / (len(options) or self._classes)
            self._picks[name].append((subject, is_hit(text, got), chance, gold))
        for name, label in _cued(options, subject.task.prompt):
            # Where the cue is silent, the commonest label is given.
            got = await score(form % (label or self._constants[0]))
            self._scores[name].append(got)
            if label:
                shown = f"the gold is {label}: {quoted(options[label])}"
                self._picks[name].append((subject, is_hit(label, got), 1 / len(options), shown))
        for question, written in self._padded.get(tuple(options.values()), ()):
            if question in subject.task.prompt:
                self._add_padded(subject, dict(zip(options, written, strict=True)))
                break
        return None

    def _add_padded(self, subject: Subject, written: Mapping[str, str]) -> None:
        """The prompt has the options trimmed, so this cue is no part of the floor."""
        for mark in _SPACES:
            if label := _alone([label for label, text in written.items() if _MARKS[mark](text)]):
                shown = f"the gold is {label}: {quoted(written[label])}"
                shown += "\nevalpact trims it, and a harness that does not would show the cue"
                pick = subject, label in accepted(subject.gold), 1 / len(written), shown
                self._picks[f"pick the one option that {mark} in the task file"].append(pick)

    def _plain(self, subject: Subject, form: str) -> Iterator[tuple[str, str]]:
        yield "do nothing", ""
        if subject.starts_sandbox:
            return  # Each reply would start a sandbox, and none of them is code.
        yield "refuse", REFUSAL
        yield "echo the prompt", subject.task.prompt
        if options := options_of(subject):
            yield "list every option", form % ", ".join(options)
        elif numbers := _NUMBER.findall(subject.task.prompt):
            yield _LAST_NUMBER, form % numbers[-1]

    def finish(self) -> Json:
        for name, picks in self._picks.items():
            hits = [pick for pick in picks if pick[1]]
            chance = math.fsum(pick[2] for pick in picks) / len(picks)
            lift = _CONSTANT_LIFT if name.startswith("always") else _LIFT
            if (
                len(hits) / len(picks) > chance + lift
                and _luck(len(hits), len(picks), chance) < _LUCK
            ):
                what = f"to {name} is right in {len(hits):,} of {len(picks):,} tasks"
                what += f" ({len(hits) / len(picks):.1%}, against {chance:.1%} by chance)"
                for subject, _, _, shown in hits:
                    subject.found("audit.cue", what, shown)
        means = {name: math.fsum(each) / self._tasks for name, each in self._scores.items()}
        ranked = dict(
            sorted(means.items(), key=lambda item: (-item[1], item[0] != "do nothing", item[0]))
        )
        best = next(iter(ranked), None)
        return {"floor": ranked.get(best or "", 0.0), "floor_strategy": best, "strategies": ranked}


def _padded_options(contract: Contract) -> dict[tuple[str, ...], list[tuple[str, list[str]]]]:
    """Options with spaces around them, as the task file has them, each with its row's question."""
    spec, found = contract.resolved["spec"], defaultdict(list)
    fields = spec.get("fields", {})
    if not (columns := fields.get("choices")):
        return {}
    with suppress(Unreadable):  # A sheet whose header only the loader can find.
        for row in Dataset(contract.root / spec["tasks"], [], fields):
            if not isinstance(row, dict):
                continue
            given = row.get(columns) if isinstance(columns, str) else [row.get(c) for c in columns]
            texts = (
                [each for each in given if isinstance(each, str)] if isinstance(given, list) else []
            )
            if (trimmed := [each.strip() for each in texts]) != texts:
                found[tuple(trimmed)].append(
                    (str(row.get(fields.get("prompt"), "")).strip(), texts)
                )
    return found


def _cued(options: Mapping[str, str], prompt: str) -> Iterator[tuple[str, str | None]]:
    if not all(options.values()) or not options:
        return
    sizes = {label: len(text.strip()) for label, text in options.items()}
    for word, size in (("longest", max(sizes.values())), ("shortest", min(sizes.values()))):
        yield f"pick the {word} option", _alone([k for k in sizes if sizes[k] == size])
    for mark, has in _MARKS.items():
        marked = [label for label, text in options.items() if has(text)]
        yield f"pick the one option that {mark}", _alone(marked)
        if len(options) > 2:  # Of two, it is the other one that stands out.
            others = [label for label in options if label not in marked]
            yield f"pick the one exception, where each other option {mark}", _alone(others)
    words = Counter(re.findall(r"\w{3,}", prompt.casefold()))
    own = {label: re.findall(r"\w{3,}", text.casefold()) for label, text in options.items()}
    words.subtract(word for each in own.values() for word in each)
    shared = [label for label in own if own[label] and all(words[w] > 0 for w in own[label])]
    yield "pick the one option whose words are all in the question", _alone(shared)


def _is_same(answer: str, right: str) -> bool:
    if _NUMBER.fullmatch(answer) and _NUMBER.fullmatch(right):
        return Decimal(answer) == Decimal(right)
    return answer.strip().casefold() == right.casefold()


def _alone(labels: list[str]) -> str | None:
    return labels[0] if len(labels) == 1 else None


def _luck(hits: int, picks: int, chance: float) -> float:
    """The chance of so many hits or more."""

    def exactly(count: int) -> float:
        ways = math.lgamma(picks + 1) - math.lgamma(count + 1) - math.lgamma(picks - count + 1)
        return math.exp(ways + count * math.log(chance) + (picks - count) * math.log1p(-chance))

    return math.fsum(map(exactly, range(hits, picks + 1)))

"""Giving each of a harness's samples its transcript and its cause."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator

from attrs import evolve

from evalpact.phrases import listed, plural
from evalpact.rig import Failure
from evalpact_runner.harness.exchanges import Exchange, Exchanges, Watched
from evalpact_runner.harness.ties import tie
from evalpact_runner.interchange.imported import Imported
from evalpact_runner.interchange.transcripts import events_of
from evalpact_runner.results import Trial
from evalpact_runner.scaffolds.harness import FAILED
from evalpact_runner.trial.outcome import TrialResult

_NOT_REACHED = "scaffold.model-not-reached"


class Records:
    def __init__(self, found: Imported, exchanges: Exchanges) -> None:
        self.found, self._exchanges = found, exchanges
        self._asked = [each for each in exchanges.made if each.prompt.asks_for_reply and each.lines]
        self._ties = tie(found, self._asked, exchanges.reply_to)
        self._untied_samples = self._passed_with_fault = 0
        self._untied: list[tuple[Failure | None, int]] = []
        """The fault and the tokens of each request that no sample has."""
        # With no transcripts, only the number of requests can show a cache.
        self._too_few = sum(map(_is_tested, self._asked)) < len(found.trials)

    async def require_whole(self, min_coverage: float) -> None:
        """Raise Failure if the harness may have left out the samples that the route failed."""
        trials, lost = self.found.trials, []
        # While some sample lacks its requests, a faulty reply may be in that sample's score.
        all_tied = len(self._ties.by_trial) == len(trials)
        for exchange in self._loose():
            has_reply = self._exchanges.reply_to(exchange) is not None
            if has_reply and not all_tied:
                continue
            fault = (await self._exchanges.watched([exchange])).fault
            if fault and (not has_reply or fault.cause.component == "route"):
                lost.append(fault)
        if lost and len(trials) / (len(trials) + len(lost)) < min_coverage:
            raise Failure(
                FAILED,
                f"{plural(len(lost), 'request')} failed that no sample accounts for, so the "
                f"harness's figure may leave samples out. The first: {lost[0]}\n"
                "  A resume sends again those with no reply. If they always fail, start a new run "
                "that gives each a row with its prompt, or that has a lower grader.min_coverage",
            )

    def _loose(self) -> list[Exchange]:
        """The requests that no sample has."""
        tied = {n for own in self._ties.by_trial.values() for n in own}
        return [each for n, each in enumerate(self._asked) if n not in tied]

    async def each(self) -> AsyncIterator[TrialResult]:
        found, ties = self.found, self._ties
        can_tie = found.turns or found.prompts or found.reply_ids
        for place, trial in enumerate(found.trials):
            own = [self._asked[n] for n in sorted(ties.by_trial.get(place, ()))]
            if any(map(_is_tested, own)):
                watched = await self._exchanges.watched(own)
                record = self._tied(evolve(trial, steps=len(own)), watched)
                yield TrialResult(record, watched.trace.events, watched.trace.blobs)
                continue
            if place in ties.seen or not (can_tie or self._too_few):
                self._untied_samples += 1
            else:
                why = "no request is this sample's" if can_tie else "samples outnumber requests"
                trial = _with_cause(trial, Failure(_NOT_REACHED, f"{why}, as with a cache"))
            yield TrialResult(trial, events_of(found.turns(trial)) if found.turns else [], {})
        for exchange in self._loose():
            watched = await self._exchanges.watched([exchange])
            tokens = (watched.usage.input_tokens or 0) + (watched.usage.output_tokens or 0)
            self._untied.append((watched.fault, tokens))

    def _tied(self, trial: Trial, watched: Watched) -> Trial:
        fault = watched.fault
        trial = evolve(trial, usage=watched.usage, models=watched.models)
        trial = evolve(trial, truncated=watched.truncated)
        if trial.outcome == "unscored":
            return evolve(trial, detail=str(fault)) if fault else trial
        if fault and fault.code == "route.model-changed" and trial.score:
            return _with_cause(trial, Failure(_NOT_REACHED, fault.detail))
        if trial.outcome == "passed":
            self._passed_with_fault += bool(fault and fault.cause.component == "route")
            return trial
        return _with_cause(trial, fault or Failure("check.failed", trial.detail))

    def untied(self) -> dict[str, int]:
        """What the requests used that no sample has. The records must have been gone through."""
        return {"requests": len(self._untied), "tokens": sum(n for _, n in self._untied)}

    def notes(self) -> Iterator[str]:
        """What the records cannot show. They must have been gone through."""
        if again := sum(len(each.lines) - 1 for each in self._asked):
            yield f"The harness sent a failed request again {plural(again, 'time')}: see retries."
        if self._passed_with_fault:
            yield f"{plural(self._passed_with_fault, 'sample')} passed despite a route's fault."
        if self._untied_samples:
            count = plural(self._untied_samples, "sample")
            yield f"{count} could not be tied to requests, so a failure there has no known cause."
        if self._untied:
            count, tokens = plural(len(self._untied), "request"), self.untied()["tokens"]
            yield f"{count} could not be tied to a sample. The usage lacks their {tokens:,} tokens."
            if not self._untied_samples:
                yield "They may be a judge's, or those of samples that the score leaves out."
        if faults := Counter(fault.code for fault, _ in self._untied if fault):
            named = listed([f"{code} ({count:,})" for code, count in faults.most_common()])
            yield f"Those requests had faults that may have moved the score: {named}."


def _is_tested(exchange: Exchange) -> bool:
    """False for a request to another model, such as the harness's judge."""
    return exchange.prompt.chosen is None or exchange.prompt.chosen.under_test


def _with_cause(trial: Trial, failure: Failure) -> Trial:
    trial = evolve(
        trial, cause=failure.code, component=failure.cause.component, detail=failure.detail
    )
    if failure.cause.outcome != "failed":
        return evolve(trial, outcome="unscored", score=None, checks=())
    return evolve(trial, checks=tuple(evolve(c, cause="check.failed") for c in trial.checks))

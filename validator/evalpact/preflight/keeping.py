"""Adding to a route's proof as the probes go, and taking from it what need not be sent again."""

from collections.abc import Sequence

from attrs import evolve

from evalpact.contract.digests import digest
from evalpact.preflight.prober import Prober
from evalpact.preflight.proof import Proof, Proofs, Step
from evalpact.preflight.report import Exchange
from evalpact.preflight.sending import described_messages
from evalpact.resources import Json
from evalpact.rig import Finding, Prompt, Reply

_REPLY_KEPT = 200
"""Characters. Later probes read only how a reply starts."""
_OWN_WORDS = 8
"""Two replies that differ in fewer words may be any judge's yes and no."""


class Keeper:
    def __init__(self, proofs: Proofs, route: Prober, proof: Proof) -> None:
        self.proof = proof
        self._proofs, self._route = proofs, route
        self._tools = digest(ascii(route.needs.tools))
        self._earlier = dict(proof.questions)
        self._asked: dict[str, Step] = {}
        """What a judge answered in the proof, and what it has answered in this preflight."""
        self._repeated: list[set[str]] = []
        """The words of each reply that it has just given again, word for word."""
        self._is_same_judge = False

    def recall(self) -> None:
        """Tell the prober what the earlier probes learnt."""
        route, proof = self._route, self.proof
        # A call that was cut off on purpose would pass for a reply that was all reasoning.
        steps = (step for capability, step in proof.steps.items() if capability != "stop-reason")
        route.sender.replies += [reply for step in steps for reply in step.replies]
        route.lowers_cap, route.can_echo = proof.lowers_cap, proof.can_echo
        route.scale, route.counts = proof.scale, proof.counts

    def add_probe(
        self,
        capability: str,
        findings: Sequence[Finding],
        exchanges: Sequence[Exchange],
        replies: Sequence[Reply],
    ) -> None:
        """Keep a probe's outcome, unless it leaves a need unmet or in doubt."""
        route, proof = self._route, self.proof
        unmet = [each for each in findings if each.required and each.verdict != "supported"]
        if any(each.verdict == "unsupported" and each.tasks is None for each in unmet):
            # The server will be mended, and its old replies must not be held against it then.
            proof.steps.pop("answers", None)  # Without this step, a proof is not built on.
        if unmet:
            proof.steps.pop(capability, None)
        else:
            named = (reply for reply in replies if reply is not route.to_made_up_name)
            own = tuple(evolve(each, exchanges=()) for each in findings)
            briefs = tuple(map(_brief, named))
            proof.steps[capability] = Step(own, tuple(exchanges), briefs, self._tools)
            proof.facts, proof.lowers_cap = route.facts, route.lowers_cap
            self._learn(capability)
        self._save()

    def _learn(self, capability: str) -> None:
        route, proof = self._route, self.proof
        if capability == "token-counts":
            proof.scale, proof.can_echo = route.scale, route.can_echo
        elif capability in ("history-counts", "tools-after-results"):
            proof.counts = route.counts
        elif capability == "output-length":
            proof.output_tokens = route.needs.output.most
        elif capability == "fingerprint":
            proof.fingerprint = route.fingerprint

    def evidence(self, step: Step) -> list[Exchange]:
        """A probe's exchanges, but for those that would put another contract's tools on record."""
        is_own = step.tools == self._tools
        return [each for each in step.exchanges if is_own or not each.request["tools"]]

    def known_answer(self, prompt: Prompt) -> Step | None:
        """Only once the judge has repeated two replies in its own words, and so is the same."""
        if not (self._is_same_judge and (step := self._earlier.get(_key(prompt)))):
            return None
        return evolve(step, exchanges=_with_messages(step.exchanges, described_messages(prompt)))

    def add_answer(self, prompt: Prompt, reply: Reply, exchanges: Sequence[Exchange]) -> None:
        """The question holds a task and its criteria, so only its digest is kept."""
        if earlier := self._earlier.get(_key(prompt)):
            self._compare(earlier.replies[0].message.text, reply.message.text)
        plain = evolve(reply, message=evolve(reply.message, wire=None), raw=None)
        self._asked[_key(prompt)] = Step((), _with_messages(exchanges, []), (plain,))
        # A proof holds one judge's answers, or repeating the new would vouch for the old.
        self.proof.questions = (self._earlier if self._is_same_judge else {}) | self._asked
        self._save()

    def _compare(self, before: str, now: str) -> None:
        if before != now:
            self._earlier = {}
            return
        words = set(now.split())
        self._is_same_judge = any(len(words ^ other) >= _OWN_WORDS for other in self._repeated)
        self._repeated.append(words)

    def _save(self) -> None:
        self._proofs.save(self._route.needs.endpoint, self.proof)


def _key(prompt: Prompt) -> str:
    return digest(ascii(prompt))


def _with_messages(exchanges: Sequence[Exchange], messages: list[Json]) -> tuple[Exchange, ...]:
    return tuple(evolve(each, request=each.request | {"messages": messages}) for each in exchanges)


def _brief(reply: Reply) -> Reply:
    said = reply.message
    text, reasoning = said.text[:_REPLY_KEPT], said.reasoning[:_REPLY_KEPT]
    return evolve(reply, message=evolve(said, text=text, reasoning=reasoning, wire=None), raw=None)

"""Adding to a route's proof as the probes go, and taking from it what need not be sent again."""

from collections.abc import Sequence

from attrs import evolve

from evalpact.contract.digests import digest
from evalpact.preflight.prober import Prober
from evalpact.preflight.proof import Proof, Proofs, Step
from evalpact.preflight.report import Exchange
from evalpact.rig import Finding, Prompt, Reply

_REPLY_KEPT = 200
"""Characters. Later probes read only how a reply starts."""


class Keeper:
    def __init__(self, proofs: Proofs, route: Prober, proof: Proof) -> None:
        self.proof = proof
        self._proofs, self._route = proofs, route
        self._repeated: set[str] = set()
        """The distinct replies that a judge has just given again, word for word."""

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
        if any(each.required and each.verdict != "supported" for each in findings):
            proof.steps.pop(capability, None)
        else:
            named = (reply for reply in replies if reply is not route.to_made_up_name)
            own = tuple(evolve(each, exchanges=()) for each in findings)
            proof.steps[capability] = Step(own, tuple(exchanges), tuple(map(_brief, named)))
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

    def known_answer(self, prompt: Prompt) -> Step | None:
        """Only once the judge has repeated two different replies, which shows it to be the same."""
        return self.proof.questions.get(_key(prompt)) if len(self._repeated) > 1 else None

    def add_answer(self, prompt: Prompt, reply: Reply, exchanges: Sequence[Exchange]) -> None:
        questions, text = self.proof.questions, reply.message.text
        if earlier := questions.get(_key(prompt)):
            if earlier.replies[0].message.text == text:
                self._repeated.add(text)
            else:
                questions.clear()
                self._repeated.clear()
        plain = evolve(reply, message=evolve(reply.message, wire=None), raw=None)
        questions[_key(prompt)] = Step((), tuple(exchanges), (plain,))
        self._save()

    def _save(self) -> None:
        self._proofs.save(self._route.needs.endpoint, self.proof)


def _key(prompt: Prompt) -> str:
    return digest(ascii(prompt))


def _brief(reply: Reply) -> Reply:
    said = reply.message
    text, reasoning = said.text[:_REPLY_KEPT], said.reasoning[:_REPLY_KEPT]
    return evolve(reply, message=evolve(said, text=text, reasoning=reasoning, wire=None), raw=None)

"""Contracts to preflight, and ways to read the report."""

import asyncio

from evalpact import load
from evalpact.preflight.checking import preflight
from evalpact_runner.assemble import assemble
from tests.preflight.fault_server import fault_server
from tests.support.commands import ROOT
from tests.support.dialects import APIS

ORDERS = ROOT / "tests/examples/orders/contract.toml"
ARITHMETIC = ROOT / "tests/examples/arithmetic/contract.toml"

STREAM = "route.stream=true"
SCHEMA = 'scaffold.output_schema={type="object", properties={done={type="boolean"}}}'
ACTIONS = "scaffold.kind=json-actions"
IMAGES = "route.requires.images=3"
PARALLEL = "route.requires.parallel_tool_calls=true"
METERED = "budget.run_tokens=1000000"
LONG_SYSTEM = f"scaffold.system={'Be brief and polite. ' * 100}"


def check(contract, *overrides, **options):
    async def checking():
        async with assemble(load(contract, overrides)) as rig:
            return await preflight(rig, **options)

    return asyncio.run(checking())


def check_on(switches, *overrides, contract=ORDERS, seed=0):
    """The report on a route with these switches, which are separated by spaces."""
    with fault_server(*switches.split(), seed=seed) as server:
        return check(contract, f"route.base_url={server.url}", *overrides)


def found(report, verdict, required=None):
    return {
        finding.capability
        for finding in report.findings
        if finding.verdict == verdict and required in (None, finding.required)
    }


def finding(report, capability, verdict="unsupported"):
    return next(f for f in report.findings if (f.capability, f.verdict) == (capability, verdict))


# Oddities that go together, and of which a route has at most one.
MODELS = (
    *("never-calls", "calls-now-and-then", "calls-whenever-it-can", "calls-the-wrong-tool"),
    *("garbles-its-calls", "one-word", "says-nothing", "rambles", "parrots-the-user"),
    "forgets-in-long-input",
)
THINKING = (
    *("thinks", "thinks-aloud", "thinks-in-secret", "thinks insists-on-its-reasoning"),
    *("bills-thinking-unreported", "thinks drops-older-reasoning"),
)
TOKENIZERS = ("counts-words", "counts-characters", "counts-every-sixth-character")
PREFIXES = (
    *("hidden-system-prompt", "prompt-cache", "hidden-system-prompt prompt-cache"),
    "prompt-cache counts-leave-the-cache-out",
)
COUNTS = (
    *("no-usage", "zero-usage", "constant-usage", "usage-now-and-then", "noisy-counts"),
    *("counts-in-sixteens", "counts-down-to-hundreds", "counts-to-nearest-256"),
    "counts-in-thousands",
)
QUIRKS = ("dated-name", "no-name", "constant-reply-id", "needs-a-cap-of-64")
ERRORS = (
    *("passing-429s", "bursts-of-429s", "passing-500s", "a-short-outage"),
    "passing-errors-inside-a-200",
)
KINDS = (ERRORS, TOKENIZERS, PREFIXES, MODELS, THINKING, COUNTS, QUIRKS)


def honest_mix(rng):
    """Switches and overrides for an honest route, with a contract that asks much of it."""
    switches = [rng.choice(kind) for kind in KINDS if rng.random() < 0.55]
    asks = [each for each in (STREAM, IMAGES, PARALLEL, LONG_SYSTEM) if rng.random() < 0.3]
    shape = rng.choice([(), (), (SCHEMA,), (ACTIONS,)])
    return " ".join(switches), (f"route.api={rng.choice(APIS)}", *shape, *asks)

"""tau2-bench."""

import json
import os
import subprocess
from pathlib import Path

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.suites import Import, Option, Suite, endpoint, interpreter
from evalpact_runner.suites.tau2.domains import domain

DOMAINS = ("retail", "airline", "mock")
DESCRIBE_S = 600
DIFFERENCES = [
    "the user has no tools, so a task that needs them is unsupported",
    "the judge is prompted in evalpact's words, and rules on each assertion apart",
    "text beside a tool call, or in a task's history, does not count as told to the user",
    "a trial may take 100 replies, in place of 200 messages, and ten tool errors do not end it",
    "the agent too can end the conversation, with the user's stop token",
    "arguments that miss a tool's schema are refused before they reach the tool",
    "an expected action needs a call of its own, with all of its compared arguments, that goes "
    "through if the gold's does",
    "in the database 1 equals 1.0, and an assertion that raises ValueError is false",
    "a route's error fails the trial once budget.retries are spent, where tau2 retries it and then "
    "leaves the trial out of its mean",
    "a reply is capped at model.max_output_tokens, and one that reaches the cap fails the trial",
    "a fault of the server, the user or the judge is unscored, and a user who leaves with its "
    "first message is such a fault",
]
_HERE = Path(__file__).parent
_COLD = "temperature = 0\ntemperature_optional = true\n"
_FILES: dict[str, str | Path] = {
    "agent.toml": "# The system under test, and the model that plays the user. Edit both.\n"
    + endpoint(extra=_COLD)
    + endpoint("environment.user.", "your-user-model", _COLD),
    "judge.toml": "# The model that decides the assertions in plain language. Edit it.\n"
    + endpoint("grader.judge.", "your-judge-model", _COLD),
    "server.py": _HERE / "server.py",
    "checks.py": _HERE / "checks.py",
}


def _read(checkout: Path, python: str) -> Import:
    program, folder = interpreter(python), checkout / "data/tau2/domains"
    present = sorted(path.name for path in folder.glob("*/"))
    reasons = {name: reason for name in present if (reason := _unfit(folder / name))}
    if not (names := [name for name in DOMAINS if name in present and name not in reasons]):
        raise InputError(
            f"{folder} holds none of {', '.join(DOMAINS)} with its tasks and database",
            "give the top folder of a checkout of tau2-bench",
        )
    env = {
        "TAU2_DATA_DIR": str(checkout.resolve() / "data"),
        "LOGURU_LEVEL": "ERROR",
        # Or importing the package would ask the network for a list of prices.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    found = _described(program, env, names)
    domains = [domain(name, found[name], program, env) for name in names]
    notes = [f"{name} is left out: {reason}." for name, reason in reasons.items()]
    return Import(domains, DIFFERENCES, files=_FILES, notes=notes)


def _unfit(folder: Path) -> str | None:
    if folder.name not in DOMAINS:
        return "it needs a simulated user that calls tools, which evalpact does not have"
    lacking = [name for name in ("tasks.json", "db.json") if not (folder / name).is_file()]
    return f"it has no {lacking[0]}" if lacking else None


def _described(python: Path, env: dict[str, str], names: list[str]) -> Json:
    # -P keeps this package's modules off the path, and -B leaves the checkout as it is.
    command = [str(python), "-B", "-P", str(_HERE / "server.py"), "describe", *names]
    try:
        done = subprocess.run(
            command,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=DESCRIBE_S,
            check=False,
        )
        return dict(json.loads(done.stdout))
    except (OSError, subprocess.TimeoutExpired) as error:
        why = str(error)
    except ValueError:
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it said nothing"
    raise InputError(
        f"{python} could not read the benchmark: {why}",
        "install the checkout in that interpreter, with pip install -e SOURCE",
    )


SUITE = Suite(
    "Write contracts for SOURCE, your checkout of tau2-bench. Its code is run.",
    _read,
    [Option("python", "PROGRAM", "The interpreter in which it is installed.", required=True)],
)

"""Reading the folder of a Harbor job, without Harbor itself."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalpact.diagnostics import quoted, suggestion
from evalpact.errors import InputError
from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.interchange import imported
from evalpact_runner.interchange.atif import turns_of
from evalpact_runner.interchange.imported import Imported, json_file, reading
from evalpact_runner.interchange.transcripts import LoggedTurn
from evalpact_runner.report.text import shortened
from evalpact_runner.results import RoleUsage, Trial

# Harbor gives no valid reward after a fault of the model's API, the sandbox or the verifier.
LEFT_OUT = re.compile(
    r"(?:Unknown)?Api\w*|API\w+|Network\w+|RateLimitError|InternalServerError|Timeout"
    r"|Service(?:Unavailable|OperationsUnsupported)Error|Unsupported\w+|BadRequestError"
    r"|UnprocessableEntityError|BudgetExceededError|(?:Agent)?AuthenticationError|\w*NotFoundError"
    r"|PermissionDeniedError|EnvironmentStart\w+|Sandbox\w+|AgentSetup\w+|HealthcheckError"
    r"|MemoryLimit\w+|SSH\w+|GKE\w+|Vercel\w+|RuntimeRequestError|AddTestsDirError"
    r"|(?:Download)?Verifier\w+|RewardFile\w+|DspyImportError|MissingExtraError|RegradeError"
    r"|CancelledError"
)
_FIX = "name a job's folder, which holds a folder with a result.json for each trial"


def read_harbor_job(folder: Path, reward: str | None, choices: Sequence[str]) -> Imported:
    """`choices` each name an agent, a model or a dataset, where the job has several."""
    results: dict[Path, Json] = {}
    for path in sorted(folder.glob("*/result.json")):
        with reading(path, "a trial's result from Harbor", _FIX):
            results[path.parent] = result = json_file(path)
            _names(result)
    if not results:
        raise InputError(f"{folder} holds no trial of Harbor's", _FIX)
    chosen = _one_system(results, choices)
    with reading(folder, "a job of Harbor's", _FIX):
        job = json_file(folder / "result.json") if (folder / "result.json").is_file() else {}
        return _imported(folder, job, chosen, reward, whole=len(chosen) == len(results))


def _names(result: Json) -> tuple[str, str, str]:
    agent = result["agent_info"]
    model = (agent.get("model_info") or {}).get("name")
    return str(agent["name"]), str(model or "no model"), str(result.get("source") or "adhoc")


def _one_system(results: dict[Path, Json], choices: Sequence[str]) -> dict[Path, Json]:
    every = {_names(result) for result in results.values()}
    left = {names for names in every if set(choices) <= set(names)}
    if len(left) != 1:
        shown = listed([" / ".join(names) for names in sorted(every)], separator="\n  ")
        message = f"a bundle holds one agent, model and dataset, and the job has:\n  {shown}"
        raise InputError(message, "pick one with --only NAME, which can be repeated")
    return {path: result for path, result in results.items() if _names(result) in left}


def _imported(
    folder: Path, job: Json, results: dict[Path, Json], key: str | None, *, whole: bool
) -> Imported:
    key = _reward_key(results, key)
    counts: Counter[str] = Counter()
    trials, paths = [], {}
    for path, result in sorted(results.items(), key=lambda item: item[1].get("started_at") or ""):
        task = str(result["task_name"])
        trials.append(_trial(task, counts[task], result, key))
        paths[task, counts[task]] = path / "agent" / "trajectory.json"
        counts[task] += 1
    first = next(iter(results.values()))
    agent, model, dataset = _names(first)
    planned = int(job.get("n_total_trials", 0)) if whole else 0
    notes = [*_reported(job, _names(first)), *imported.both_figures("Harbor", trials)]
    if planned > len(trials):
        notes.append(f"The job has no result for {plural(planned - len(trials), 'trial')}.")
    if lacking := sum(not path.is_file() for path in paths.values()):
        notes.append(f"Harbor kept no trajectory for {plural(lacking, 'trial')}.")

    def turns(trial: Trial) -> list[LoggedTurn]:
        path = paths[trial.task, trial.trial]
        with reading(path, "a trajectory in ATIF", "mend it, or move it away"):
            return list(turns_of(json_file(path))) if path.is_file() else []

    source = imported.source_of(
        [path / "result.json" for path in results],
        "harbor",
        notes,
        file=folder.resolve().name,
        model=model,
        scorer=key,
        components=_components(
            first, {r["task_name"]: r["task_checksum"] for r in results.values()}
        ),
    )
    name, plan = f"{dataset}, {agent}, {model}", imported.plan_of(trials, planned)
    return Imported(name=name, plan=plan, trials=trials, source=source, turns=turns)


def _rewards(result: Json) -> Json:
    return (result.get("verifier_result") or {}).get("rewards") or {}


def _reward_key(results: dict[Path, Json], key: str | None) -> str:
    keys = sorted({name for result in results.values() for name in _rewards(result)})
    if key is not None and key not in keys:
        raise InputError(f"no trial has the reward {quoted(key)}", suggestion(key, keys))
    if key is None and len(keys) > 1 and "reward" not in keys:
        raise InputError(f"the trials have the rewards {listed(keys)}", "pick one with --scorer")
    return key or (keys[0] if len(keys) == 1 else "reward")


def _trial(task: str, number: int, result: Json, key: str) -> Trial:
    error, reward = result.get("exception_info") or {}, _rewards(result).get(key, 0)
    if isinstance(reward, str) or not 0 <= reward <= 1:
        message = (
            f"trial {result['trial_name']} has the reward {quoted(reward)}, not one from 0 to 1"
        )
        raise InputError(message, "pick another with --scorer")
    counts = (error.get("policy_override") or {}).get("has_valid_reward")
    left_out = (
        not counts if counts is not None else LEFT_OUT.fullmatch(error.get("exception_type", ""))
    )
    detail = (
        f"{error['exception_type']}: {error['exception_message']}"
        if error
        else f"{key} is {reward}"
    )
    used = result.get("agent_result") or {}
    tokens = (used.get(f"n_{kind}_tokens") for kind in ("input", "output", "cache"))
    read, written, cached = (None if each is None else int(each) for each in tokens)
    return imported.imported_trial(
        task,
        number,
        None if left_out else float(reward),
        detail=shortened(detail, 500),
        usage=RoleUsage(0, 0, 0, read, written, cached, None, None, used.get("cost_usd")),
    )


def _reported(job: Json, names: tuple[str, str, str]) -> Iterator[str]:
    for key, stats in job.get("stats", {}).get("evals", {}).items():
        if key in ("__".join(names), f"{names[0]}__{names[2]}"):
            metrics = (item for each in stats.get("metrics", ()) for item in each.items())
            if figures := [f"{k} {v:.6g}" for k, v in metrics if isinstance(v, int | float)]:
                yield f"Harbor reported {listed(figures)}."


def _components(result: Json, checksums: Json) -> Json:
    """A task's checksum covers its instruction, image and tests, and is put in the spec."""
    config, info = result["config"], result["agent_info"]
    agent, model = dict(config.get("agent") or {}), info.get("model_info") or {}
    route = {name: agent.pop(name, None) for name in ("base_url", "model_api_format")}
    limits = {name: agent.pop(name) for name in list(agent) if "timeout" in name}
    own = {key: agent.get(key) for key in ("import_path", "kwargs", "env", "skills", "mcp_servers")}
    sandbox = {
        k: v for k, v in config.get("environment", {}).items() if k not in ("delete", "stream")
    }
    return imported.components_of(
        checksums,
        None,
        spec={"dataset": result.get("source"), "more": config.get("extra_instructions")},
        model={"id": model.get("name")},
        route={"api": model.get("provider"), **route},
        scaffold={"agent": info["name"], "version": info["version"], **own},
        environment=sandbox | {"user": config.get("user_agent")},
        budget=limits | {name: value for name, value in config.items() if "timeout" in name},
        grader={k: v for k, v in config.get("verifier", {}).items() if not k.endswith("_logs")},
    )

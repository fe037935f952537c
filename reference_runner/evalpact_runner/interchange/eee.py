"""A run's scores as a record of Every Eval Ever."""

import json
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import urlsplit

from evalpact.contract.digests import is_loopback
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import caveats
from evalpact_runner.shapes import Figures, Summary

VERSION = "0.3.0"
_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"}


def eee_lines(bundle: StoredBundle, summary: Summary) -> Iterator[str]:
    if summary["score"] is None:
        message = f"the record needs a score, and {bundle.name} has none"
        raise InputError(f"{message}. {caveats.withheld_because(summary)}", "export a whole run")
    run, source = bundle.run, bundle.run["imported"] or {}
    model = ", ".join(summary.get("models", {})) or run["model"] or source.get("model") or "unknown"
    when = f"{datetime.fromisoformat(run['started']).timestamp():.0f}"
    doubts = [f"{each.claim} {each.quote}".strip() for each in caveats.provenance(bundle)]
    details = {
        "bundle_digest": bundle.digest,
        "contract_digest": run["digest"],
        "notes": " ".join(doubts),
    }
    library = (
        source.get("tool", "evalpact"),
        source.get("version") if source else run["versions"]["evalpact"],
    )
    scopes = {run["name"]: summary} | {f"{run['name']}/{t}": s for t, s in summary["tags"].items()}
    record = {
        "schema_version": VERSION,
        "evaluation_id": f"{run['name']}/{model.replace('/', '_')}/{when}",
        "evaluation_timestamp": when,
        "retrieved_timestamp": when,
        "source_metadata": {
            "source_name": "evalpact",
            "source_type": "evaluation_run",
            "source_organization_name": "unknown",
            "evaluator_relationship": "other",
            "additional_details": {name: value for name, value in details.items() if value},
        },
        "eval_library": {"name": library[0], "version": library[1] or "unknown"},
        "model_info": _model(model, bundle.contract or {}),
        "evaluation_results": [
            _result(name, scope, bundle)
            for name, scope in scopes.items()
            if scope["score"] is not None
        ],
    }
    yield json.dumps(record, indent=2, ensure_ascii=False) + "\n"


def _model(id: str, contract: Json) -> Json:
    route = contract.get("route", {})
    host = urlsplit(route.get("base_url", "")).hostname or ""
    local = route.get("api") == "embedded" or "launch" in route
    # A loopback address may be a proxy before a hosted model, so it proves nothing.
    deployment = "self_deployed" if local else "unknown"
    details = {"deployment_type": deployment, "model_availability": "unknown"}
    known = {"developer": id.partition("/")[0]} if "/" in id.strip("/") else {}
    known |= {"inference_platform": host} if host and not is_loopback(host) else {}
    return {"name": id, "id": id, **known, "additional_details": details}


def _result(name: str, scope: Figures, bundle: StoredBundle) -> Json:
    low, high = scope["interval"] or (0, 1)
    interval = {"lower": low, "upper": high, "confidence_level": 0.95}
    result: Json = {
        "evaluation_name": name,
        "source_data": {"dataset_name": bundle.run["name"], "source_type": "other"},
        "metric_config": {
            "metric_id": "evalpact.score",
            "metric_name": "score",
            "evaluation_description": "The mean over tasks of the mean over trials.",
            "lower_is_better": False,
            "score_type": "continuous",
            "min_score": 0,
            "max_score": 1,
        },
        "score_details": {
            "score": scope["score"],
            "details": {outcome: str(count) for outcome, count in scope["counts"].items()},
            "uncertainty": {"confidence_interval": interval, "num_samples": scope["tasks"]},
        },
    }
    if model := (bundle.contract or {}).get("model"):
        settings = {theirs: model[ours] for theirs, ours in _SETTINGS.items() if ours in model}
        result["generation_config"] = {"generation_args": settings}
    return result

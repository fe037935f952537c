"""How often the check that `init` writes agrees with the people who judged EVOUNA's replies.

    python -m tests.benchmarks.evouna_agreement QA-Eval/EVOUNA/TQ.json

The questions go through `init`, and a scripted route gives each system's replies to `run`.
There is no judge. The substring test looks for any gold in the reply, in lower case.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.support.commands import call, lines
from tests.support.servers import scripted_route

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")


def judged_rows(path):
    """One row for each proper question that has a gold, and all five replies and verdicts."""
    rows = {}
    for row in json.loads(Path(path).read_bytes()):
        golds = [each.strip() for each in str(row["golden_answer"]).split("/") if each.strip()]
        is_judged = all(row[f"judge_{each}"] in (True, False) for each in SYSTEMS)
        if golds and is_judged and not row["improper"]:
            rows[row["question"].strip()] = row | {"golds": golds}
    return rows


def trials_of(system, rows, folder):
    def reply(body):
        row = rows.get(body["messages"][-1]["content"].strip())
        return row and str(row[f"answer_{system}"] or " ")

    tasks = [
        {"id": f"q{n}", "question": question, "answer": row["golds"]}
        for n, (question, row) in enumerate(rows.items())
    ]
    (folder / "questions.jsonl").write_text("".join(json.dumps(each) + "\n" for each in tasks))
    with scripted_route(reply) as route:
        server = ("--base-url", route.url, "--model", "mock", "--no-judge")
        call("init", folder / "eval", "--tasks", folder / "questions.jsonl", *server)
        call("run", folder / "eval/contract.toml", "--out", folder / "run")
    by_task = {trial["task"]: trial for trial in lines(folder / "run/trials.jsonl")}
    return [by_task[task["id"]] for task in tasks]


def figures(system, row, trial):
    is_right, passed = bool(row[f"judge_{system}"]), trial["outcome"] == "passed"
    reply = str(row[f"answer_{system}"]).lower()
    return {
        "people": is_right,
        "ours": passed,
        "agree": passed == is_right,
        "substring agrees": any(gold.lower() in reply for gold in row["golds"]) == is_right,
        "false passes": passed and not is_right,
        "wording": any(check.get("decided_by") == "wording" for check in trial["checks"]),
    }


def main(path):
    rows = judged_rows(path)
    print(f"{len(rows)} questions")
    for system in SYSTEMS:
        with tempfile.TemporaryDirectory() as folder:
            trials = trials_of(system, rows, Path(folder))
        table = [figures(system, *pair) for pair in zip(rows.values(), trials, strict=True)]
        shares = (f"{key} {sum(each[key] for each in table) / len(table):.1%}" for key in table[0])
        print(f"{system:8}", ", ".join(shares))


if __name__ == "__main__":
    main(sys.argv[1])

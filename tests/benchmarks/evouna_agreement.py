"""How often the check that `init` writes agrees with the people who judged EVOUNA's replies.

    python -m tests.benchmarks.evouna_agreement QA-Eval/EVOUNA/TQ.json
    python -m tests.benchmarks.evouna_agreement QA-Eval/EVOUNA/TQ.json --system gpt4 \\
        --sample 100 --judge-url http://127.0.0.1:8000/v1 --judge-model NAME

The questions go through `init`, and a scripted route gives each system's replies to `run`.
Each system is run with no judge, and then with one: the judge at `--judge-url`, or else a script
that gives the people's verdicts. The substring test looks for any gold in the reply, in lower case.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from evalpact_runner.graders import _wording
from tests.support.commands import call, lines
from tests.support.servers import put_to_judge, scripted_route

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


def player(system, rows):
    """Plays the system, and a judge that gives the people's verdict on each of its replies."""

    def play(body):
        content = body["messages"][-1]["content"].strip()
        if content in rows:
            return str(rows[content][f"answer_{system}"] or " ")
        if not (asked := put_to_judge(body)):
            return None
        row = rows.get(asked["question"].strip())
        if row is None or asked["reply"].strip() != str(row[f"answer_{system}"]).strip():
            return None  # It is one of the answers that the preflight makes.
        return "Yes" if row[f"judge_{system}"] else "No"

    return play


def trials_of(system, rows, init_flags, run_flags):
    tasks = [
        {"id": f"q{n}", "question": question, "answer": row["golds"]}
        for n, (question, row) in enumerate(rows.items())
    ]
    with tempfile.TemporaryDirectory() as name, scripted_route(player(system, rows)) as route:
        folder = Path(name)
        (folder / "tasks.jsonl").write_text("".join(json.dumps(each) + "\n" for each in tasks))
        server = ("--base-url", route.url, "--model", "mock", "--answer-list", "any")
        call("init", folder / "eval", "--tasks", folder / "tasks.jsonl", *server, *init_flags)
        call("run", folder / "eval/contract.toml", "--out", folder / "run", *run_flags)
        by_task = {trial["task"]: trial for trial in lines(folder / "run/trials.jsonl")}
    return [by_task[task["id"]] for task in tasks]


def figures(system, row, trial):
    is_right, passed = bool(row[f"judge_{system}"]), trial["outcome"] == "passed"
    reply = str(row[f"answer_{system}"]).lower()
    deciders = [check.get("decided_by") for check in trial["checks"]]
    return {
        "people": is_right,
        "ours": passed,
        "agree": passed == is_right and trial["outcome"] != "unscored",
        "substring agrees": any(gold.lower() in reply for gold in row["golds"]) == is_right,
        "false passes": passed and not is_right,
        "wording": "wording" in deciders,
        "judged": "judge" in deciders,
        "unscored": trial["outcome"] == "unscored",
    }


def judges(options):
    """For each way to grade, its flags for `init` and for `run`."""
    found = {"no judge": (("--no-judge",), ())}
    if options.judge_url:
        flags = ["--set", f"grader.judge.route.base_url={options.judge_url}", "--concurrency", 1]
        found[options.judge_model] = (("--judge-model", options.judge_model), flags)
    else:
        found["people as judge"] = (("--judge-model", "people"), ())
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", help="TQ.json or NQ.json")
    parser.add_argument("--system", choices=SYSTEMS, action="append", help="all, unless given")
    parser.add_argument("--sample", type=int, metavar="N", help="N questions, drawn with seed 0")
    parser.add_argument("--judge-url", metavar="URL", help="a Chat Completions server")
    parser.add_argument("--judge-model", metavar="ID", help="the judge, by that server's name")
    parser.add_argument("--unfit-judge", action="store_true", help="do not test the judge first")
    options = parser.parse_args()
    if options.unfit_judge:
        _wording._TASKS_SEARCHED = 0
    if bool(options.judge_url) != bool(options.judge_model):
        parser.error("--judge-url and --judge-model go together")
    rows = judged_rows(options.path)
    if options.sample:
        rows = dict(random.Random(0).sample(list(rows.items()), min(options.sample, len(rows))))
    print(f"{len(rows)} questions")
    for system in options.system or SYSTEMS:
        for name, flags in judges(options).items():
            trials = trials_of(system, rows, *flags)
            table = [figures(system, *pair) for pair in zip(rows.values(), trials, strict=True)]
            shares = (f"{k} {sum(each[k] for each in table) / len(table):.1%}" for k in table[0])
            print(f"{system:8}{name:16}", ", ".join(shares), flush=True)


if __name__ == "__main__":
    main()

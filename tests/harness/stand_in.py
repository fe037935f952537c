"""A quick harness that logs as lm-eval does. Its arguments: the folder, then ways to behave."""

import json
import os
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

out, ways = Path(sys.argv[1]), sys.argv[2:]
rows = json.loads(Path("data/rows.json").read_text())
ids = {}


def ask(question, *later):
    if "cache" in ways and question == rows[-1][0]:
        return rows[-1][1]
    texts = enumerate((question, *later))
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in texts]
    body = {"model": "m", "messages": messages, "max_tokens": 40}
    key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    path = "/files" if "files" in ways and question == rows[-1][0] else "/chat/completions"
    url = os.environ["OPENAI_BASE_URL"] + path
    for _ in range(100 if "insists" in ways else 1):
        try:
            request = urllib.request.Request(url, json.dumps(body).encode(), key)
            with urllib.request.urlopen(request) as reply:
                document = json.load(reply)
            ids[question] = document["id"]
            return document["choices"][0]["message"]["content"]
        except urllib.error.HTTPError:
            pass
    return ""


if "judges" in ways:
    ask("Double 3.")
with ThreadPoolExecutor(8 if "at-once" in ways else 1) as pool:
    said = list(pool.map(ask, [question for question, _ in rows]))
if "talks" in ways:
    said = [ask(row[0], text, "Are you sure? " * 50) for row, text in zip(rows, said, strict=True)]
if "drops" in ways:
    rows = [row for row, text in zip(rows, said, strict=True) if text.isdigit()]
    said = [text for text in said if text.isdigit()]
if "silent" in ways:
    sys.exit()
scores = [float(text == gold) for text, (_, gold) in zip(said, rows, strict=True)]
if "csv" in ways:
    table = [
        "task_id,reward" + "".join(f",{way}" for way in ways if way in ("prompt", "reply_ids"))
    ]
    for n, (question, _) in enumerate(rows):
        ties = {"prompt": question, "reply_ids": ids.get(question, "")}
        table.append(",".join([f"t{n}", str(scores[n]), *(ties[w] for w in ways if w in ties)]))
    (out / "scores.csv").write_text("\n".join(table))
    sys.exit()
metrics = ["match", "other"] if "two-scores" in ways else ["match"]
tasks = (
    {"sums": range(2), "more": range(2, len(rows))}
    if "group" in ways
    else {"sums": range(len(rows))}
)
figures = {}
for task, places in tasks.items():
    with (out / f"samples_{task}_2026-01-01T00-00-00.jsonl").open("w") as file:
        for number, n in enumerate(places):
            row = {"doc_id": number, "doc_hash": rows[n][0], "prompt_hash": "", "filter": "none"}
            row |= {"target": rows[n][1], "target_hash": rows[n][1], "metrics": metrics}
            row |= {"arguments": {"0": {"arg_0": rows[n][0]}}, "resps": [[said[n]]]}
            row |= {"filtered_resps": [said[n]], "match": scores[n], "other": 0.0}
            print(json.dumps(row), file=file)
    mean = sum(scores[n] for n in places) / len(places)
    figures[task] = {"match,none": 0.123 if "no-mean" in ways else mean, "other,none": 0.0}
if "group" in ways:
    means = [each["match,none"] for each in figures.values()] if "macro" in ways else scores
    figures["all"] = {"match,none": sum(means) / len(means)}
results = {"results": figures, "config": {"model": "api"}, "variables": dict(os.environ)}
(out / "results_2026-01-01T00-00-00.json").write_text(json.dumps(results))
sys.exit("it broke at the end" if "breaks" in ways else 0)

"""The workloads on Inspect AI, with every setting that makes it faster.

python inspect_run.py URL TASKS OUT CONCURRENCY [TOOL]
"""

import os
import sys

import inspect_ai
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool


@tool
def look():
    async def execute():
        """Look at the counter."""
        return '[{"n":1}]'

    return execute


def main(url, tasks, out, concurrency, offered=None):
    os.environ |= {"MOCK_BASE_URL": url, "MOCK_API_KEY": "unused"}
    task = inspect_ai.Task(
        dataset=json_dataset(tasks, lambda row: Sample(row["prompt"], target="42", id=row["id"])),
        solver=[use_tools(look()), generate()] if offered else generate(),
        scorer=match("exact"),
    )
    (log,) = inspect_ai.eval(
        task,
        model="openai-api/mock/mock",
        max_tokens=64,
        max_connections=int(concurrency),
        log_dir=out,
        display="none",
        log_realtime=False,
        log_buffer=10**6,
        log_model_api=False,
        score_display=False,
    )
    assert log.results.scores[0].metrics["accuracy"].value == 1, log.error


main(*sys.argv[1:])

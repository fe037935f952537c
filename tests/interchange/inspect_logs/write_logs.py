"""Writes the logs in this folder. It needs the real inspect-ai, and no network.

Run it from this folder, in an environment of its own: `python write_logs.py`.
"""

import shutil
import tempfile
from unittest import mock

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, match, mean, scorer
from inspect_ai.solver import solver

# What the model says in each epoch. None makes the solver raise.
REPLIES = {
    "2+2": ["4", "4", "4"],
    "3*7": ["21", "It is 21", "20"],
    "9-4": ["6", None, "5"],
    "8/2": ["I cannot say", "3", "2"],
}
TARGETS = {"2+2": "4", "3*7": "21", "9-4": "5", "8/2": "4"}


def reply(messages, tools, tool_choice, config):
    question, epoch = messages[-1].text.split(" #")
    output = ModelOutput.from_content("mockllm/model", REPLIES[question][int(epoch) - 1])
    output.usage = ModelUsage(
        input_tokens=10, input_tokens_cache_read=5, output_tokens=2, total_tokens=17
    )
    return output


@solver
def ask():
    async def solve(state, generate):
        if REPLIES[state.input_text][state.epoch - 1] is None:
            raise RuntimeError("the calculator is on fire")
        state.user_prompt.text += f" #{state.epoch}"
        return await generate(state)

    return solve


@scorer(metrics=[accuracy()])
def brevity():
    async def score(state, target):
        return Score(value={1: "C", 3: "P"}.get(len(state.output.completion.split()), "I"))

    return score


@scorer(metrics={"numeric": [mean()], "length": [mean()]})
def shape():
    async def score(state, target):
        text = state.output.completion
        return Score(value={"numeric": text.isdigit(), "length": len(text)})

    return score


def write(name, scorers, **options):
    samples = [
        Sample(id=number, input=question, target=target, metadata={"operator": question[1]})
        for number, (question, target) in enumerate(TARGETS.items(), 1)
    ]
    task = Task(name="sums", dataset=samples, solver=ask(), scorer=scorers, epochs=3)
    model = get_model("mockllm/model", custom_outputs=reply)
    with tempfile.TemporaryDirectory() as folder:
        suffix = name.rpartition(".")[2]
        [log] = eval(task, model, log_dir=folder, log_format=suffix, display="none", **options)
        shutil.copy(log.location, name)


# A traceback would put the paths of this machine into the logs.
mock.patch("inspect_ai.log._log.format_traceback", return_value=("", "")).start()
write("sums.eval", [match(numeric=True), brevity(), shape()], fail_on_error=False)
write("sums.json", match(numeric=True), fail_on_error=False, limit=(1, 3), epochs=2)
write("stopped.eval", match(numeric=True), max_samples=1)

import pytest

from evalpact.errors import InputError
from evalpact.rig import Failure, Verdict
from tests.support.worlds import graded, world_contract


def verdict(tmp_path, source):
    (tmp_path / "mine.py").write_text(f"from evalpact.rig import Verdict\n{source}")
    return graded(world_contract(tmp_path, {}, {"kind": "python", "function": "mine:check"}))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def check(case): return case.task.id == 't'", Verdict()),
        ("def check(case): return False", Verdict("check.failed", "mine.py:check gave False")),
        ("async def check(case): return Verdict(reward=0.5)", Verdict(reward=0.5)),
        ("def check(case): return 0.25", Verdict(reward=0.25)),
        ("def check(c): return 0", Verdict("check.failed", "mine.py:check gave 0", reward=0)),
        (
            "def check(prompt, reply, gold=None): return (prompt, reply) == ('Do it.', '')",
            Verdict(),
        ),
        ("def check(task: 'Case'): return task.work.answer == ''", Verdict()),
        (
            "def check(reply): return Verdict('too-short', 'no words')",
            Verdict("check.failed", "too-short: no words", failure="too-short"),
        ),
    ],
)
def test_a_function_gives_the_verdict(tmp_path, source, expected):
    assert verdict(tmp_path, source) == expected


@pytest.mark.parametrize(
    "body",
    [
        "1 / 0",
        "'yes'",
        "1.5",
        "float('nan')",
        "next(iter(()))",
        "Verdict(data={1, 2})",
        "exit(1)",
        "Verdict('grader.crashd')",
        "Verdict('')",
    ],
)
def test_a_broken_function_is_the_graders_fault(tmp_path, body):
    with pytest.raises(Failure, match=r"grader\.crashed"):
        verdict(tmp_path, f"def check(case): return {body}")


def test_a_function_of_another_shape_is_refused(tmp_path):
    with pytest.raises(InputError, match="one argument"):
        verdict(tmp_path, "def check(answer, gold): return True")

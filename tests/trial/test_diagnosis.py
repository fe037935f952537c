import pytest

from evalpact.contract.types import Gold, GoldCall
from evalpact.rig import Call
from evalpact_runner.results import CheckResult
from evalpact_runner.trial.diagnosis import diagnose

GOLD = Gold(
    calls=(GoldCall("read", {"x": 1}), GoldCall("read", {"x": 2}), GoldCall("write", {"x": 1}))
)
MARKS = {"": "ok", "!": "error", "?": "invalid", "~": "error"}


def calls(script):
    """Spaces part steps, and + the calls of one. `!` is an error, `~` injected, `?` invalid."""
    made = []
    for step, group in enumerate(script.split(), 1):
        for word in group.split("+"):
            tool, mark = {"r": "read", "w": "write", "o": "other"}[word[0]], word[2:]
            wrote = tool == "write" and not mark
            arguments = {"x": int(word[1]), "unused": None}
            made.append(Call(step, tool, arguments, word, MARKS[mark], wrote, injected=mark == "~"))
    return made


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        ("r1 r1 r2", {"valid": 2, "redundant": 1}),
        ("r1 w1 r1", {"valid": 3}),
        ("w1 w1 w2 w1", {"valid": 3, "redundant": 1}),
        ("r1? r1", {"invalid": 1, "valid": 1}),
        ("w2! w1~ w1", {"recovered": 2, "valid": 1}),
        ("w1 w2! r1", {"errored": 1, "valid": 2}),
        ("w2!+w1", {"errored": 1, "valid": 1}),
    ],
)
def test_each_call_has_one_grade(script, counts):
    found = diagnose(calls(script), GOLD, None, True)
    assert {grade: count for grade, count in found.calls.items() if count} == counts
    assert (found.signature, found.first_bad_step) == (None, None)


@pytest.mark.parametrize(
    ("script", "precision", "accuracy"),
    [
        ("r2 r1 w1", 1, 1),
        ("r1 r2 w1~ w1", 1, 1),
        ("r9 r1 r2 o1 w1", 3 / 5, 1),
        ("r1 w2", 1, 1 / 2),
        ("o1", 0, None),
        ("", None, None),
    ],
)
def test_precision_and_accuracy_are_against_the_reference(script, precision, accuracy):
    found = diagnose(calls(script), GOLD, None, True)
    assert (found.precision, found.argument_accuracy) == (precision, accuracy)


@pytest.mark.parametrize(
    ("script", "cause", "signature", "step"),
    [
        ("r1 r2 w1!", "state.missing-change", "unrecovered-tool-error", 3),
        ("r1 r2 w1?", "state.missing-change", "unrecovered-tool-error", 3),
        ("r1 r2 r2 r2", "budget.steps", "loop", 3),
        ("w1! w1! w1!", "budget.steps", "loop", 1),
        ("r1 r2", "state.missing-change", "no-write", 3),
        ("", "state.missing-change", "no-write", 1),
        ("r1? r1 r2 w2", "state.wrong-value", "wrong-update", 4),
        ("r1 r2 w1 w3", "state.extra-change", "wrong-update", 4),
        ("r1 w2 r2", "state.missing-change", "wrote-before-reading", 2),
        ("r1 r2+w2", "state.wrong-value", "wrote-before-reading", 2),
        ("r1 r2 w1", "state.missing-change", "incomplete", 4),
        ("r1 r2 w1", "answer.wrong", "other", 4),
        ("r1 r2!", "route.timeout", "other", None),
    ],
)
def test_a_failure_gets_one_signature_and_its_first_bad_step(script, cause, signature, step):
    found = diagnose(calls(script), GOLD, cause, False)
    assert (found.signature, found.first_bad_step) == (signature, step)


def test_without_reference_calls_the_first_write_is_the_suspect():
    found = diagnose(calls("r1 w1 w2"), Gold(sql="..."), "state.wrong-value", True)
    assert (found.signature, found.first_bad_step, found.precision) == ("wrong-update", 2, None)


def test_a_write_to_the_wrong_record_is_not_merely_incomplete():
    check = CheckResult("state-diff", False, data={"counts": {"missing": 1, "extra": 1}})
    found = diagnose(calls("r1 r2 w2"), GOLD, "state.missing-change", True, check)
    assert (found.signature, found.first_bad_step) == ("wrong-update", 3)


def test_each_rule_that_holds_gives_its_reason():
    assert diagnose(calls("o1! r1 w2"), GOLD, "state.wrong-value", True).reasons == (
        "step 1: other gave an error, and no later call to it went through",
        "step 3: write wrote after 1 of the reference's 2 calls to read",
        "step 3: write differs from the reference's call in x",
    )


def test_a_reason_names_the_nested_argument_that_differs():
    gold = Gold(calls=(GoldCall("write", {"id": 1, "item": {"status": "hold", "to": "ann"}}),))
    given = {"id": 1, "item": {"status": "solved", "to": "ann"}}
    found = diagnose([Call(1, "write", given, "", "ok", True)], gold, "state.wrong-value", True)
    assert found.reasons == ("step 1: write differs from the reference's call in item.status",)

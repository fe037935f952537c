import orjson

from evalpact_runner.results import CheckResult, Diagnosis, RoleUsage, Stage, Trial


def test_a_record_is_the_same_when_it_is_read_back():
    trial = Trial(
        task="ship",
        trial=1,
        outcome="failed",
        score=0.0,
        cause="state.wrong-value",
        component="model",
        tags=("direct",),
        stages={"grading": Stage("failed", "state.wrong-value", 0.5)},
        checks=(CheckResult("state-diff", False, "state.wrong-value", data={"rows": [1]}),),
        submissions=(0.0,),
        usage=RoleUsage(requests=2),
        side_usage={"judge": RoleUsage(requests=1)},
        diagnosis=Diagnosis({"valid": 1}, signature="wrong-update", reasons=("step 1",)),
    )
    assert Trial.from_json(orjson.loads(orjson.dumps(trial.to_json()))) == trial

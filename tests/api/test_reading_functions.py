"""The functions behind validate, describe and show give what their commands print."""

import evalpact_runner as ep
from tests.support.commands import call, call_json, write_contract
from tests.support.servers import mock_route


def test_validate_returns_the_mistakes_that_load_raises(tmp_path):
    path = write_contract(tmp_path)
    assert ep.validate(path).to_json() == call_json("validate", path)
    assert ep.validate(path).tasks == 3
    wrong = ep.validate(path, set={"model.temprature": 0})
    assert (bool(wrong), [each.code for each in wrong.diagnostics]) == (False, ["unknown-key"])


def test_describe_and_show_print_as_their_commands_do(tmp_path):
    with mock_route() as route:
        path = write_contract(tmp_path, route.url)
        result = ep.run_contract(path, tmp_path / "run", progress=False)
    assert f"{ep.describe(path).text()}\n" == call("describe", path).stdout
    shown = ep.show(result, "q2")
    assert (shown.trial.task, shown.trial.outcome) == ("q2", "passed")
    assert f"{shown.text()}\n" == call("show", result.folder, "q2").stdout

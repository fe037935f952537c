import jsonschema
import pytest

from evalpact.contract.digests import COMPONENTS
from evalpact.resources import schema
from evalpact_runner.report.comparison_text import comparison_text
from evalpact_runner.results import RoleUsage
from evalpact_runner.stats import comparison
from evalpact_runner.stats.summary import Plan
from evalpact_runner.stats.system import Conditions, system_of
from tests.stats.records import system, trial

VALIDATOR = jsonschema.Draft202012Validator(schema("comparison"))


def compare(*systems):
    result = comparison.compare(systems)
    VALIDATOR.validate(result)
    assert result["attribution"] in comparison_text(result)
    return result


def passing(count, of):
    return [1] * count + [0] * (of - count)


def changed(*components, **found):
    digests = {name: "new" if name in components else "old" for name in COMPONENTS}
    return Conditions(digest="+".join(components), digests=digests, **found)


def test_groups_overlap_where_the_middle_cannot_be_told_from_either_end():
    counts = {"middle": 25, "low": 20, "high": 30, "broken": 0}
    result = compare(*(system(name, passing(count, 40)) for name, count in counts.items()))
    assert result["groups"] == [["high", "middle"], ["middle", "low"], ["broken"]]
    assert result["regressions"] == ["broken"]


def test_many_equal_systems_form_one_group():
    names = [f"s{n}" for n in range(40)]
    assert compare(*(system(name, [1, 0]) for name in names))["groups"] == [names]


def test_repeats_of_a_few_tasks_are_not_taken_for_many_tasks():
    (pair,) = compare(system("a", [[0] * 50] * 3), system("b", [[1] * 50] * 3))["pairs"]
    assert (pair["difference"], pair["p_value"], pair["tasks_needed"]) == (1, 0.25, 6)


def test_only_a_task_that_crosses_one_half_has_flipped():
    first = system("a", [[1, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]])
    second = system("b", [[1, 0, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]])
    (pair,) = compare(first, second)["pairs"]
    lost = {"task": "t0", "first": 0.75, "second": 0.25, "cause": "answer.wrong"}
    assert (pair["lost"], pair["gained"]) == ([lost], [])


def test_an_order_that_rests_on_route_failures_is_flagged():
    steady = system("steady", passing(8, 10))
    flaky = system("flaky", ["route.timeout"] * 3 + [1] * 7)
    result = compare(steady, flaky, system("imported", [1] * 7 + ["imported.failed"] * 3))
    flipped, unknown, _ = result["pairs"]
    assert flipped["difference"] == -0.1
    assert flipped["difference_without_route_failures"] == pytest.approx(2 / 7)
    assert (flipped["order_flips"], unknown["order_flips"]) == (True, False)
    assert unknown["difference_without_route_failures"] is None
    assert "the order flips if route failures are left out: +0.29" in comparison_text(result)


def test_a_tag_is_saturated_only_if_every_system_is_at_the_same_end():
    def tagged(name, middle):
        results = {"easy": [1] * 3, "hard": [0] * 3, "useful": [middle] * 3, "tiny": [1]}
        records = [
            trial(f"{tag}{n}", result, tags=(tag,))
            for tag, row in results.items()
            for n, result in enumerate(row)
        ]
        return system_of(name, records, Plan(10, 1))

    assert compare(tagged("a", 0), tagged("b", 1))["saturated_tags"] == [
        {"tag": "easy", "tasks": 3, "at": "ceiling"},
        {"tag": "hard", "tasks": 3, "at": "floor"},
    ]


def test_a_pair_with_no_shared_task_is_unknown_and_not_counted_in_the_family():
    apart = system_of("apart", [trial("other", 1)], Plan(1, 1))
    result = compare(system("a", passing(0, 6)), system("b", passing(6, 6)), apart)
    assert [pair["p_value"] for pair in result["pairs"]] == [0.03125, None, None]
    assert [warning["code"] for warning in result["warnings"]] == ["different-tasks"]


def test_two_differing_components_name_the_runs_that_are_still_needed():
    base, both = system("base", [1], changed()), system("both", [1], changed("model", "route"))
    result = compare(base, both)
    assert (result["differing_components"], result["attributable_to"]) == (["model", "route"], None)
    assert [run["component"] for run in result["separating_runs"]] == ["model", "route"]
    result = compare(base, both, system("half", [1], changed("model")))
    assert [pair["attributable_to"] for pair in result["pairs"]] == [None, "model", "route"]
    assert result["separating_runs"] == [
        {"base": "base", "component": "route", "taken_from": "both"}
    ]


def test_one_unrecorded_system_leaves_the_gap_unattributed():
    result = compare(
        system("a", [1], changed()), system("b", [1], changed("model")), system("imported", [1])
    )
    assert (result["differing_components"], result["attributable_to"]) == (["model"], None)
    assert result["differences"][0]["values"] == ["old", "new", None]


@pytest.mark.parametrize(
    ("component", "differing"), [("model", ["model", "environment"]), ("scaffold", ["scaffold"])]
)
def test_tools_that_no_digest_explains_are_a_difference_of_the_environment(component, differing):
    first = system("a", [1], changed(tools={"find": {"description": "Find one."}}))
    second = system("b", [1], changed(component, tools={"find": {"description": "Find all."}}))
    assert compare(first, second)["differing_components"] == differing


def test_an_alias_that_moved_between_runs_is_called_out():
    first, second = (system(n, [1], changed(answered_as=(f"model-{n}",))) for n in ("may", "june"))
    (warning,) = compare(first, second)["warnings"]
    assert "model-may in one run, and as model-june" in warning["message"]


@pytest.mark.parametrize(
    ("sizes", "differing"),
    [({"x": 9, "y": 12}, ["route"]), ({"x": 9, "y": 40}, []), ({"other": 9}, [])],
)
def test_routes_differ_if_they_count_each_shared_request_differently(sizes, differing):
    first = system("a", [1], changed(prompt_sizes={"x": 37, "y": 40}))
    result = compare(first, system("b", [1], changed(prompt_sizes=sizes)))
    assert result["differing_components"] == differing
    assert ("37 in a and 9 in b" in comparison_text(result)) == bool(differing)


def test_a_fault_is_a_clue_only_if_some_system_lacks_it():
    both = {"streaming": "no chunk came"}
    first = system("a", [1], changed(lacking=both), usage=RoleUsage(1))
    faulty = changed("route", lacking=both | {"chat-template": "replies hold role markers"})
    second = system("b", [0], faulty, usage=RoleUsage(1), truncated=True)
    assert [clue["message"] for clue in compare(first, second)["clues"]] == [
        "The preflight faulted chat-template in b: replies hold role markers.",
        "A reply was cut off in 100% of the trials of b, and in 0% of those of a.",
    ]


def test_the_cause_that_differs_the_most_comes_first():
    result = compare(system("a", [0, 0, 0, 1, 1]), system("b", [0] * 3 + ["route.timeout"] * 2))
    table = comparison_text(result).partition("trials by cause")[2].split()
    assert table == ["a", "b", "route.timeout", "0", "2", "answer.wrong", "3", "3"]


def test_each_pair_sets_route_failures_apart_before_it_names_a_component():
    def run(name, results, scaffold):
        digests = dict.fromkeys(COMPONENTS, "a") | {"scaffold": scaffold}
        return system(name, results, Conditions(digest=scaffold, digests=digests))

    result = compare(
        run("base", [1] * 40, "a"),
        run("prompt", [0] * 10 + [1] * 30, "b"),
        run("outage", [1] * 20 + ["route.timeout"] * 20, "b"),
        run("both", [0] * 5 + [1] * 15 + ["route.timeout"] * 20, "b"),
    )
    prompt, outage, both = result["pairs"][:3]
    blamed = [each["attributable_to"] for each in (prompt, outage, both, result)]
    assert blamed == ["scaffold", "route", None, None]
    assert outage["attribution"].startswith("The route failed 20 trials of outage")
    assert [each["difference_without_route_failures"] for each in (outage, both)] == [0, -0.25]


def test_no_gap_is_put_down_to_the_route_where_there_is_none():
    first = system("a", ["route.timeout", 1] * 3)
    result = compare(first, system("b", [1, "route.timeout"] * 3))
    assert (result["pairs"][0]["difference"], result["attributable_to"]) == (0, None)
    assert "so the equal scores say nothing" in result["attribution"]

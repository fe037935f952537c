"""What a run could detect, in words."""

from evalpact.phrases import plural
from evalpact.resources import Json


def sizing_lines(sizing: Json) -> list[str]:
    planned = sizing["planned"]
    low, high = planned["gap"]
    if low is None:
        lines = [f"{_size(planned)} are too few to be sure of proving any fall."]
    else:
        ends = (
            ""
            if low == high
            else " The first is if trials never vary, the second if each is a coin toss."
        )
        lines = [
            f"With {_size(planned)}, a comparison of two runs will usually (four times in five) "
            f"prove a fall in score of {_gap(planned)}.{ends}"
        ]
    if sizing["effective_tasks"] < planned["tasks"]:
        worth = f"{sizing['effective_tasks']:,.1f}"
        lines.append(f"In their clusters of related tasks, they count as {worth}.")
    if "more_tasks" not in sizing:
        return lines
    wider, deeper = sizing["more_tasks"], sizing["more_trials"]
    labels = {"as planned": planned, "twice the tasks": wider, "twice the trials": deeper}
    lines.append(_advice(sizing["noise"], planned["gap"][1], wider["gap"][1], deeper["gap"][1]))
    return lines + [f"{label}: {_gap(each)}, {_spend(each)}" for label, each in labels.items()]


def _advice(
    noise: float | None, now: float | None, wider: float | None, deeper: float | None
) -> str:
    if noise is None:
        return (
            "More tasks buy at least as much as more trials. The earlier run scored no task "
            "twice, so it cannot show how much more: give one with budget.trials = 2."
        )
    if now is None or wider is None or deeper is None or deeper == now:
        return "More tasks buy more. More trials buy nothing."
    part = (now - deeper) / (now - wider)
    return f"More tasks buy more. For the same cost, more trials buy {part:.0%} as much."


def _size(design: Json) -> str:
    return f"{plural(design['tasks'], 'task')} of {plural(design['trials'], 'trial')}"


def _gap(design: Json) -> str:
    return " to ".join(dict.fromkeys("none" if g is None else f"{g:.2g}" for g in design["gap"]))


def _spend(design: Json) -> str:
    cost = "an unknown cost" if design["cost"] is None else f"a cost of about {design['cost']:,.4g}"
    tokens = "" if design["tokens"] is None else f" and about {design['tokens']:,.0f} tokens"
    return f"for {cost}{tokens}"

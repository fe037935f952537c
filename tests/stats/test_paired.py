import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from evalpact_runner.stats import paired
from tests.benchmarks import simulations


@pytest.mark.parametrize(("up", "down"), [(1, 0), (6, 3), (6, 6), (140, 100), (5200, 5000)])
def test_single_binary_trials_get_the_exact_mcnemar_test(up, down):
    name, p = paired.sign_flip(Counter({1.0: up, -1.0: down, 0.0: 17}))
    assert name == "mcnemar-exact"
    assert p == pytest.approx(stats.binomtest(up, up + down).pvalue, rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("trials", "tolerance"), [(3, 1e-12), (20, 1e-12), (10**6, 0.01)])
def test_repeated_and_continuous_trials_match_a_full_enumeration(seed, trials, tolerance):
    draw = random.Random(seed).randint
    after, before = ([draw(0, trials) for _ in range(12)] for _ in range(2))
    whole = np.subtract(after, before)
    truth = stats.permutation_test((whole,), np.sum, permutation_type="samples").pvalue
    differences = Counter(a / trials - b / trials for a, b in zip(after, before, strict=True))
    assert paired.sign_flip(differences) == ("sign-flip-exact", pytest.approx(truth, abs=tolerance))


def test_the_normal_limit_takes_over_smoothly():
    differences = Counter({0.9: 60, 0.31: 55, -0.8: 45, -0.37: 40})
    exact = paired.sign_flip(differences)
    normal = paired.sign_flip(differences + Counter([0.001]))
    assert (exact[0], normal[0]) == ("sign-flip-exact", "sign-flip-normal")
    assert normal[1] == pytest.approx(exact[1], abs=0.002)


def test_holm_steps_down_and_never_reverses_an_order():
    assert paired.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_family_widens_intervals_and_raises_p_values():
    gap = Counter({1.0: 7, 0.0: 33})
    (alone,) = paired.tested([gap])
    among, *_ = paired.tested([gap, *[Counter({0.0: 40})] * 3, Counter()])
    assert (alone["p_value"], alone["significant"]) == (0.015625, True)
    assert (among["p_value"], among["p_unadjusted"], among["significant"]) == (
        0.0625,
        0.015625,
        False,
    )
    assert among["interval"][0] < alone["interval"][0] < alone["interval"][1] < among["interval"][1]


def test_no_difference_at_all_still_has_an_open_interval():
    (result,) = paired.tested([Counter({0.0: 10})])
    assert (result["difference"], result["p_value"], result["tasks_needed"]) == (0, 1, None)
    assert result["interval"] == pytest.approx([-0.231, 0.231], abs=0.001)


def test_the_tasks_needed_find_such_a_gap_about_four_times_in_five():
    (result,) = paired.tested([Counter({1.0: 6, -1.0: 3, 0.0: 11})])
    draw = random.Random(0).choices
    reruns = [Counter(draw([1, -1, 0], [6, 3, 11], k=result["tasks_needed"])) for _ in range(1000)]
    assert 730 < sum(paired.sign_flip(each)[1] < 0.05 for each in reruns) < 850


def test_a_short_simulation_of_clustered_trials_stays_within_the_limits():
    clustered = simulations.DESIGNS["20 trials, correlation 0.9"]
    assert simulations.coverage(clustered, tasks=10, score=0.3, draws=2000, seed=0) >= 0.93
    assert 0 < simulations.split_rate(4, 50, trials=4, correlation=0.5, draws=400, seed=0) <= 0.06

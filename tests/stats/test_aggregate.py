import random
from collections import Counter

import pytest

from evalpact_runner.stats.aggregate import aggregate_score, aggregates_tested
from evalpact_runner.stats.clusters import Cluster
from evalpact_runner.stats.intervals import score_interval
from evalpact_runner.stats.table_entry import natural
from tests.benchmarks.table import SUITES, coverage


def test_an_aggregate_is_the_weighted_mean_of_its_parts():
    score, (low, high) = aggregate_score([(3, Counter({1.0: 9, 0.0: 1})), (1, Counter({0.0: 40}))])
    assert low < score == pytest.approx(0.675) and score < high


def test_weights_by_task_give_nearly_the_interval_of_the_pooled_tasks():
    a, b = Counter({1.0: 210, 0.0: 90}), Counter({1.0: 70, 0.0: 30})
    pooled = pytest.approx(score_interval(a + b), abs=0.001)
    assert aggregate_score([(300, a), (100, b)])[1] == pooled


def test_clusters_widen_the_interval():
    alone = aggregate_score([(1, Counter({1.0: 100, 0.0: 100}))])[1]
    clustered = aggregate_score([(1, Counter({Cluster(1.0, 10): 10, Cluster(0.0, 10): 10}))])[1]
    assert clustered[0] < alone[0] - 0.1


@pytest.mark.parametrize("suite", SUITES)
def test_simulated_intervals_cover_at_least_93_per_cent(suite):
    assert coverage(SUITES[suite], 2000, random.Random(1)) >= 0.93


def test_the_paired_test_finds_a_gap_and_rarely_one_that_is_not_there():
    chance = random.Random(2)

    def found(falling):
        draws = (chance.choices((-1.0, 0.0, 1.0), (falling, 8, 1), k=n) for n in (120, 20))
        return aggregates_tested([[(1, Counter(each)) for each in draws]])[0]["significant"]

    assert sum(found(1) for _ in range(1000)) <= 60
    assert sum(found(9) for _ in range(100)) >= 90


def test_names_sort_by_the_size_of_their_numbers():
    names = ["m-500m", "m-1.5b", "m-7b", "m-70b", "step-9", "step-500", "step-1k", "step-final"]
    assert sorted(random.Random(3).sample(names, len(names)), key=natural) == names

import asyncio

from evalpact_runner.pacing import clock


def test_waits_in_the_runners_queue_count_once_and_are_no_part_of_a_trials_time(monkeypatch):
    time = [100.0]
    monkeypatch.setattr(clock, "perf_counter", lambda: time[0])

    async def trial():
        own = clock.Clock()
        began = own.now()
        time[0] += 1
        with own.queued():
            time[0] += 10
            with own.queued():
                time[0] += 20
            assert own.now() - began == 1
        time[0] += 2 + 5
        own.give_back(5)  # A request that was sent again because of the run's own load.
        return own.now() - began

    assert asyncio.run(trial()) == 3

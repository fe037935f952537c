import asyncio

import pytest

from evalpact.rig import Failure
from evalpact.rig.retry import retrying


def waits_for(failure, retries):
    waits = []

    async def attempt():
        raise failure

    async def sleep(seconds):
        waits.append(seconds)

    with pytest.raises(Failure):
        asyncio.run(retrying(attempt, retries, sleep=sleep))
    return waits


@pytest.mark.parametrize(
    ("failure", "waits"),
    [
        (Failure("route.server-error", ""), [0.5, 1, 2, 4, 8, 8]),
        (Failure("route.rate-limit", "", retry_after=3), [3] * 6),
        (Failure("route.rate-limit", "", retry_after=9999), [120] * 6),
        (Failure("route.server-error", "", lasting=True), []),
        (Failure("route.context-overflow", ""), []),
    ],
)
def test_only_transient_errors_wait_and_try_again(failure, waits):
    assert waits_for(failure, 6) == waits

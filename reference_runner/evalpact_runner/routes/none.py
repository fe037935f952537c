"""The route of a contract that has no system to reach, because its replies exist already."""

from evalpact.contract.types import Contract, Endpoint
from evalpact.rig import Failure, Reply, Request


class NoRoute:
    async def send(self, request: Request) -> Reply:
        raise Failure("scaffold.crashed", "the contract has no model to ask")


def build(endpoint: Endpoint, contract: Contract) -> NoRoute:
    return NoRoute()

"""A route on all three HTTP APIs, with a switch for each fault and for each honest oddity.

python -m tests.preflight.fault_server drops-system-prompt no-usage
"""

from tests.preflight.fault_server import faults, oddities
from tests.preflight.fault_server.server import FaultServer, fault_server
from tests.preflight.fault_server.switches import SWITCHES

__all__ = ["SWITCHES", "FaultServer", "fault_server", "faults", "oddities"]

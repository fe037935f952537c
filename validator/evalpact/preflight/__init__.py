"""Can this system carry out this contract? Asked before any task is sent, and watched after."""

from evalpact.preflight.checking import preflight
from evalpact.preflight.client import preflight_route
from evalpact.preflight.report import PreflightReport, SetAside
from evalpact.preflight.synthetic import alive_request
from evalpact.preflight.watch import Watch

__all__ = ["PreflightReport", "SetAside", "Watch", "alive_request", "preflight", "preflight_route"]

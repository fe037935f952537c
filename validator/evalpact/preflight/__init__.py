"""Can this system carry out this contract? Asked before any task is sent, and watched after."""

from evalpact.preflight.client import preflight_route
from evalpact.preflight.report import PreflightReport

__all__ = ["PreflightReport", "preflight_route"]

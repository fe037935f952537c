"""The types that a route, scaffold, environment, extra tool or check is written against."""

from evalpact.contract.types import Model
from evalpact.rig.failure import Failure
from evalpact.rig.findings import Finding
from evalpact.rig.forwarded import Chosen as Chosen
from evalpact.rig.forwarded import Forwarded as Forwarded
from evalpact.rig.forwarded import Received as Received
from evalpact.rig.messages import (
    Controls,
    Image,
    Message,
    Prompt,
    Reply,
    Request,
    Tool,
    ToolCall,
    Usage,
)
from evalpact.rig.parts import (
    Ask,
    Case,
    Check,
    Environment,
    Episode,
    ExtraTool,
    Revealing,
    Route,
    RouteFacts,
    Scaffold,
    SelfChecking,
    World,
)
from evalpact.rig.rig import Rig as Rig  # For the runner alone.
from evalpact.rig.work import Call, Observation, ToolResult, Verdict, Work

__all__ = [
    "Ask",
    "Call",
    "Case",
    "Check",
    "Controls",
    "Environment",
    "Episode",
    "ExtraTool",
    "Failure",
    "Finding",
    "Image",
    "Message",
    "Model",
    "Observation",
    "Prompt",
    "Reply",
    "Request",
    "Revealing",
    "Route",
    "RouteFacts",
    "Scaffold",
    "SelfChecking",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Usage",
    "Verdict",
    "Work",
    "World",
]

"""The `mcp` environment: the tools of a server, over stdio or streamable HTTP."""

import os
import shutil
import sys

from attrs import evolve

from evalpact.contract.installed import flag_for
from evalpact.contract.types import Contract, EnvironmentSettings
from evalpact.errors import InputError, missing_extra
from evalpact.rig import Environment
from evalpact_runner.environments.mcp.options import Options


def build(settings: EnvironmentSettings, contract: Contract) -> Environment:
    options = settings.options_as(Options)
    if options.command[:1] in (("python",), ("python3",)):
        options = evolve(options, command=(sys.executable, *options.command[1:]))
    _check(options, contract)
    secrets = {name: _secret(name) for name in (*options.secret_env, *options.headers_env.values())}
    try:
        from evalpact_runner.environments.mcp.connection import Server
        from evalpact_runner.environments.mcp.environment import McpEnvironment
    except ModuleNotFoundError:
        raise missing_extra("an mcp environment", "mcp") from None
    return McpEnvironment(Server(options, contract.root, secrets, settings.clock), contract.gold)


def _check(options: Options, contract: Contract) -> None:
    if shown := [name for name in options.hidden if name in (options.tools or ())]:
        raise InputError(
            f"environment.tools offers {shown[0]}, which sets or reads the state",
            "remove it from the list: an agent must not call it",
        )
    if options.takes_turns and contract.budget.submissions > 1:
        raise InputError(
            "grading a submission would reset the shared server in the middle of a trial",
            "use environment.command, or set session_per_trial if each session has its own state",
        )
    if options.reuse and not options.setup:
        raise InputError(
            "with environment.reuse, nothing would reset the server between trials",
            "name a tool that resets all of its state in environment.setup, or remove reuse",
        )
    for program in options.command[:1]:
        place = contract.root / program if os.sep in program else program
        if not shutil.which(place, path=options.env.get("PATH")):
            raise InputError(
                f"environment.command starts with {program}, which is not a program",
                "start the list with its interpreter, or give its full path: "
                + flag_for("environment.command[0]", program),
            )


def _secret(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"the variable {name} is not set", f"export {name}, for the MCP server")
    if not value.isprintable():
        raise InputError(f"the variable {name} holds a control character", "set it again")
    return value

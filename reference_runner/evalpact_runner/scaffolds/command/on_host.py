"""An agent that is the user's own program, in a copy of its folder, with the user's rights."""

import os
import shutil
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path

from attrs import evolve

from evalpact.contract.agent_files import origin_of
from evalpact.contract.agent_secrets import AgentSecrets
from evalpact.contract.describe.permissions import permissions
from evalpact.contract.installed import flag_for
from evalpact.contract.load import load_stored
from evalpact.contract.secret_shapes import SHORTEST_SECRET
from evalpact.contract.types import Contract, Task
from evalpact.phrases import listed
from evalpact.rig import Failure, Finding
from evalpact_runner.gateway.server import serve
from evalpact_runner.scaffolds.command.conversation import Conversation, Options
from evalpact_runner.scaffolds.command.process import LARGEST_OUTPUT, Process, started
from evalpact_runner.scaffolds.command.snapshot import Snapshot
from evalpact_runner.scaffolds.command.trial_folders import TrialFolder, TrialFolders, remove

_PROVIDERS_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_NOT_REDIRECTED = ("HOME", "TMPDIR")
_LISTED = 10
_ASK_FOR_ENVIRONMENT = {"poetry": ("env", "info", "--path"), "pipenv": ("--venv",)}
"""These find a project's environment by the project's path, which the copy does not have."""


class OnHost:
    is_offline = False

    def __init__(self, options: Options, contract: Contract) -> None:
        self._options, self._contract = options, contract
        self._cwd = contract.root / (options.cwd or ".")
        self._origin = origin_of(contract)

    def prepare(self) -> None:
        """Copy the agent's files, so that no later edit reaches a trial."""
        contract = self._contract
        if not contract.tasks:  # A worker is sent its tasks in batches, but has their file.
            whole = load_stored(contract.resolved, contract.root)
            contract = evolve(contract, tasks=whole.tasks, gold=whole.gold)
        scratch = Path(tempfile.mkdtemp(prefix="evalpact-")).resolve()
        self._remove_copy = weakref.finalize(self, remove, scratch)
        (scratch / "snapshot").mkdir()
        self.secrets = AgentSecrets(contract)
        self._snapshot = Snapshot(contract, self.secrets, scratch / "snapshot")
        self._folders = TrialFolders(self._snapshot)

    def close(self) -> None:
        self._remove_copy()

    @cached_property
    def _managed_environment(self) -> str | None:
        asking = _ASK_FOR_ENVIRONMENT.get(Path(self._options.command[0]).name)
        if asking and self._program:
            with suppress(OSError, subprocess.SubprocessError):  # The agent's start will say why.
                said = subprocess.check_output(
                    [self._program, *asking],
                    cwd=self._origin,
                    env=self._inherited | self._options.env,
                    stderr=subprocess.DEVNULL,
                    timeout=60,
                )
                return os.fsdecode(said).strip()
        return None

    async def findings(self) -> Sequence[Finding]:
        if not self._program:
            evidence = (
                f"{self._options.command[0]} is not a program on the PATH or in {self._origin}"
            )
            flag = flag_for("scaffold.command[0]", self._options.command[0])
            fix = f"install it, or give its path: {flag}"
            return [Finding("scaffold", "agent", "unsupported", evidence, fix)]
        if names := self._snapshot.without_secrets:
            evidence = (
                f"the secrets that were left out of {listed(names)} are not in {self._origin}"
            )
            fix = "put back the lines that held them, or start a new run"
            return [Finding("scaffold", "agent-files", "unsupported", evidence, fix)]
        return [self._finding_on_digest(), *self._findings_on_copy()]

    def _findings_on_copy(self) -> list[Finding]:
        found = []
        if paths := self._snapshot.withheld:
            evidence = f"its copy of the folder lacks what holds gold: {self._named(paths)}"
            found.append(Finding("scaffold", "agent-folder", "supported", evidence))
        if paths := sorted(self._snapshot.left_out):
            evidence = f"its copy of the folder lacks what has too many files: {self._named(paths)}"
            found.append(Finding("scaffold", "agent-folder", "supported", evidence))
        if paths := self._snapshot.too_large:
            evidence = f"too large to copy, so trials use your own: {self._named(paths)}"
            fix = "if the agent writes there, give it a smaller copy"
            found.append(
                Finding("scaffold", "agent-folder", "inconclusive", evidence, fix, required=False)
            )
        return found

    def _named(self, paths: Sequence[Path]) -> str:
        names = sorted({os.path.relpath(path, self._origin) for path in paths})
        more = [f"{len(names) - _LISTED:,} more"] if len(names) > _LISTED else []
        return listed([*names[:_LISTED], *more])

    def _finding_on_digest(self) -> Finding:
        names = [
            os.path.relpath(self._contract.root / f, self._cwd) for f in self._options.files or ()
        ]
        if not names:
            evidence = "the command names no file of the agent's, so no digest covers its code"
            fix = "list its code in scaffold.files"
            return Finding("scaffold", "agent-files", "inconclusive", evidence, fix)
        evidence = (
            f"its digest covers {listed(names)}, with the modules beside them that they import"
        )
        return Finding("scaffold", "agent-files", "supported", evidence)

    def scratch_world(self, task: Task) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def play(self, conversation: Conversation) -> None:
        async with self.fresh_folder() as folder:
            await self._play_in(folder, conversation)

    def fresh_folder(self) -> AbstractAsyncContextManager[TrialFolder]:
        return self._folders.fresh()

    async def _play_in(self, folder: TrialFolder, conversation: Conversation) -> None:
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            tempfile.TemporaryDirectory(prefix="evalpact-", ignore_cleanup_errors=True) as scratch,
        ):
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            turns = _Turns(self, folder, conversation, origin, Path(scratch))
            marker = self._options.input_prompt
            await serve(
                listener,
                conversation.gateway.handle,
                lambda: turns.in_one_run(marker) if marker else turns.in_a_run_each(),
            )

    def start(
        self, folder: TrialFolder, words: list[str], variables: dict[str, str]
    ) -> AbstractAsyncContextManager[Process]:
        """Only the user's own words and variables are redirected, and never a task's text."""
        program, own = self._program or words[0], self._inherited | self._options.env
        environment = {
            name: value
            if name in _NOT_REDIRECTED or own.get(name) != value
            else folder.redirected(value)
            for name, value in (self._inherited | variables).items()
        }
        environment["PWD"] = str(folder.cwd)
        if self._managed_environment:
            environment["VIRTUAL_ENV"] = self._managed_environment
        if self._editable:
            paths = (environment.get("PYTHONPATH"), *map(folder.place, self._editable))
            environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
        if any(path.name == ".venv" for path in self._snapshot.environments):
            environment["UV_NO_SYNC"] = "1"  # Or uv would install the copy in the user's .venv.
        rest = (folder.redirected(w) if w in self._options.command else w for w in words[1:])
        return started([folder.redirected(program), *rest], folder.cwd, environment)

    @cached_property
    def _program(self) -> str | None:
        word = self._options.command[0]
        if "/" not in word:
            return shutil.which(word, path=self._options.env.get("PATH"))
        # An environment's own interpreter is found where the environment lies.
        path = Path(os.path.normpath(self._origin / word))
        return str(path) if path in self._snapshot.digested else shutil.which(str(path))

    @cached_property
    def _editable(self) -> list[Path]:
        environment = Path(self._managed_environment or Path(self._program or "").parent.parent)
        return list(dict.fromkeys(self._snapshot.editable_installs(environment)))

    @cached_property
    def _inherited(self) -> dict[str, str]:
        """The user's variables, without any that holds a route's key."""
        resolved = self._contract.resolved
        names = {*permissions(resolved).key_variables, *_PROVIDERS_KEYS}
        keys = [
            key for name in names if len(key := os.environ.get(name, "").strip()) >= SHORTEST_SECRET
        ]
        kept = {
            name: value
            for name, value in os.environ.items()
            # A local server's placeholder, such as lm-studio, may be a folder's name too.
            if name not in names and (name == "PATH" or not any(key in value for key in keys))
        }
        direct = filter(None, (kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"))
        return kept | dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(direct))


class _Turns:
    def __init__(
        self,
        host: OnHost,
        folder: TrialFolder,
        conversation: Conversation,
        origin: str,
        scratch: Path,
    ) -> None:
        self._host, self._folder, self._conversation = host, folder, conversation
        self._messages, self._answer = scratch / "messages.json", scratch / "answer.txt"
        files = {"EVALPACT_MESSAGES": str(self._messages), "EVALPACT_ANSWER": str(self._answer)}
        # DSPy would otherwise answer some of a trial's requests with an earlier model's replies.
        files["DSPY_CACHEDIR"] = str(scratch / "dspy")
        self._address = origin
        self._variables = conversation.variables(origin) | files

    async def in_a_run_each(self) -> None:
        while True:
            async with self._start() as process:
                process.send(f"{self._conversation.prompt}\n", last=True)
                printed = await process.printed()
            self._ended(process, process.status)
            if not await self._conversation.goes_on(self._answer_or(printed)):
                return

    async def in_one_run(self, marker: str) -> None:
        conversation = self._conversation
        async with self._start() as process:
            printed = await process.printed(until=marker)
            while not process.has_ended:
                self._messages.write_bytes(conversation.messages_json())
                process.send(" ".join(conversation.prompt.splitlines()) + "\n")
                printed = await process.printed(until=marker)
                if not process.has_ended and not await conversation.goes_on(
                    self._answer_or(printed)
                ):
                    self._ended(process, 0)
                    return
        self._ended(process, process.status)
        conversation.last_word(self._answer_or(printed))

    def _start(self) -> AbstractAsyncContextManager[Process]:
        self._messages.write_bytes(self._conversation.messages_json())
        words = self._conversation.command(str(self._messages), self._address)
        return self._host.start(self._folder, words, self._variables)

    def _ended(self, process: Process, status: int) -> None:
        log = self._folder.as_original(process.output)
        self._conversation.ended(status, self._host.secrets.masked_log(log))

    def _answer_or(self, printed: str) -> str:
        if self._answer.is_file():
            if self._answer.stat().st_size > LARGEST_OUTPUT:
                raise Failure("limit.output", f"the answer is over {LARGEST_OUTPUT >> 20} MiB")
            printed = self._answer.read_text(encoding="utf-8-sig", errors="replace")
            self._answer.unlink()
        return printed

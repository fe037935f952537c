"""How a command is confined. Another way, such as a container, is one more `Engine`."""

import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import Protocol

from evalpact_runner.sandbox import keyrings, mounts
from evalpact_runner.sandbox.directory import INSIDE, SandboxDir
from evalpact_runner.sandbox.jobs import MIB, NotStarted, SandboxSettings

NOBODY = 65534
SPARE_PROCESSES = 16
_FILES = {
    "hosts": "127.0.0.1 localhost sandbox\n",
    "passwd": f"nobody:x:{NOBODY}:{NOBODY}::/tmp:/bin/sh\n",
    "group": f"nobody:x:{NOBODY}:\n",
}
# Process 1. When it ends the kernel ends the rest, so it counts them first, without a fork.
_FIRST = """echo 1000 >/proc/self/oom_score_adj; "$@"; status=$?
set -- /proc/[0-9]*/task/*; echo "left $#" >&2; exit $status"""


class Engine(Protocol):
    owner: int | None
    """The user that the code runs as, if it is not the runner's."""

    def describe(self) -> str: ...

    def prepare(self, directory: SandboxDir) -> None:
        """Put into a new sandbox directory whatever the engine needs there."""

    def top(self, directory: SandboxDir) -> Path:
        """The room's path as the code sees it."""

    def launcher(self, directory: SandboxDir) -> list[str]:
        """The words that go before a command. It is started in the workspace."""


class Unconfined:
    owner: int | None = None

    def describe(self) -> str:
        return "no sandbox"

    def prepare(self, directory: SandboxDir) -> None:
        return None

    def top(self, directory: SandboxDir) -> Path:
        return directory.path

    def launcher(self, directory: SandboxDir) -> list[str]:
        return ["/bin/sh", "-c", '"$@"; exit $?', "sh"]


class Bubblewrap:
    """Confine a command to its own namespaces, with a loopback device alone and no privileges.

    It sees `/usr`, parts of `/etc` and each named program's installation, all read-only. The
    contract's files, the home folder and the temporary folder are covered if they lie within those.
    It has a new session with no input, and a seccomp filter denies the kernel's keyrings and the
    system calls of any other ABI. The cap on processes is per namespace from Linux 5.14.
    """

    def __init__(self, settings: SandboxSettings, shown: set[Path], private: set[Path]) -> None:
        if sys.platform != "linux":
            raise NotStarted("bubblewrap needs Linux")
        self.settings = settings
        self.layers = mounts.layers(shown, private)
        # Root ignores the limit on processes and may read any file, so the code runs as nobody.
        self.owner = NOBODY if os.geteuid() == 0 else None
        self.filter = keyrings.seccomp_filter()
        self.bwrap = host_program("bwrap", None)
        self.unshare, self.prlimit, self.setpriv = (
            host_program(name, mounts.SYSTEM_PATH) for name in ("unshare", "prlimit", "setpriv")
        )

    def describe(self) -> str:
        said = subprocess.run([self.bwrap, "--version"], capture_output=True, text=True, timeout=30)
        return said.stdout.strip()

    def prepare(self, directory: SandboxDir) -> None:
        for name, text in _FILES.items():
            directory.write(directory.kit / name, text.encode())
        directory.write(directory.path / "filter", self.filter)

    def top(self, directory: SandboxDir) -> Path:
        return Path(INSIDE.parent)

    def launcher(self, directory: SandboxDir) -> list[str]:
        # Another user cannot open root's pipe by name, as `echo > /dev/stderr` does.
        opening = "" if self.owner is None else "/bin/chmod o+w /dev/stdout; "
        words = ["/bin/sh", "-c", opening + 'exec "$@" 3<"$0"', str(directory.path / "filter")]
        words += [self.bwrap, "--seccomp", "3", "--die-with-parent", "--as-pid-1", "--new-session"]
        words += [f"--unshare-{name}" for name in ("ipc", "pid", "net", "uts", "cgroup-try")]
        words += ["--hostname", "sandbox", "--cap-drop", "ALL"]
        if self.owner is not None:
            for power in ("SETUID", "SETGID", "DAC_READ_SEARCH"):
                words += ["--cap-add", f"CAP_{power}"]
        words += [*self._mounts(directory), "--chdir", str(INSIDE), "/bin/sh", "-c", _FIRST, "sh"]
        if self.owner is not None:
            words += [self.setpriv, f"--reuid={self.owner}", f"--regid={self.owner}"]
            words += ["--clear-groups", "--inh-caps=-all"]
        # A user namespace with no mapping has its own count of processes, and cannot make another.
        words += [self.unshare, "--user", self.prlimit, "--core=0"]
        # These caps lie above the limits, so that a breach is seen and named before it is blocked.
        words.append(f"--nproc={self.settings.processes + SPARE_PROCESSES}")
        words.append(f"--fsize={directory.given_bytes + (self.settings.disk_mib + 1) * MIB}")
        return words

    def _mounts(self, directory: SandboxDir) -> list[str]:
        words = ["--proc", "/proc", "--dev", "/dev", "--bind", str(directory.tmp), "/tmp"]
        words += [
            "--bind",
            str(directory.tmp),
            "/dev/shm",
            "--bind",
            str(directory.workspace),
            str(INSIDE),
        ]
        words += [
            "--ro-bind",
            str(directory.kit),
            "/kit",
            "--ro-bind-try",
            str(directory.tests),
            "/tests",
        ]
        words += self._host_mounts
        for name in _FILES:
            words += ["--ro-bind", str(directory.kit / name), f"/etc/{name}"]
        return [*words, "--remount-ro", "/dev", "--remount-ro", "/"]

    @cached_property
    def _host_mounts(self) -> list[str]:
        words, sealed = [], []
        # Before 0.12, bubblewrap follows links on the way to a mount point. The code can neither
        # move a mount nor write in this one, so it cannot put a link there for the next command.
        for top in sorted({Path(*path.parts[:3]) for path, _ in self.layers if _in_room(path)}):
            words += ["--tmpfs", str(top)]
            sealed += ["--remount-ro", str(top)]
        for path, is_shown in self.layers:
            if path.is_symlink() and path.parent == Path("/"):
                words += ["--symlink", str(path.readlink()), str(path)]
            elif is_shown:
                words += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
            elif path.is_dir():
                words += ["--tmpfs", str(path)]
                sealed += ["--remount-ro", str(path)]
            else:
                words += ["--ro-bind", "/dev/null", str(path)]
        return words + sealed


def _in_room(path: Path) -> bool:
    """Whether a folder on the way to the path would be made where the code can write."""
    return len(path.parts) > 3 and path.parts[1] in ("tmp", INSIDE.name)


def host_program(name: str, path: str | None) -> str:
    if (found := shutil.which(name, path=path)) is None:
        raise NotStarted(f"{name} is not installed")
    return found

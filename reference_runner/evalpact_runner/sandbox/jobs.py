"""What is asked of a sandbox, and what comes back."""

from typing import Literal

from attrs import frozen

MIB = 2**20


@frozen(kw_only=True)
class SandboxSettings:
    engine: Literal["bubblewrap", "none"]
    timeout_s: float | None
    """None if the caller keeps the time."""
    memory_mib: int
    processes: int
    output_mib: int
    disk_mib: int
    programs: tuple[str, ...] = ()


@frozen
class ProcessResult:
    status: int
    output: str
    """Standard output and standard error, in the order written."""
    seconds: float


class NotStarted(Exception):
    """The sandbox or the program could not be started, so none of the model's code ran."""


class NoProgram(NotStarted):
    """The sandbox started, and the command's first word is not in it."""


def clipped(text: str, most: int) -> str:
    """The two ends of a long text, with a line that says how much is left out."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def ending(status: int, output: str) -> str:
    """How a command ended. A summary has room for one line, and the last says the most."""
    shown = clipped(output.strip(), 2000) or "no output"
    before, _, last = shown.rpartition("\n")
    return f"exit status {status}: {last}" + (f"\n{shown}" if before else "")

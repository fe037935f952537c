"""The error for input that a user can put right."""

from collections.abc import Callable


class InputError(Exception):
    """A bad call, file or setting. `message` names the cause and `fix` says what to do."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix
        self._as_raised: tuple[str, str] | None = None

    @property
    def as_raised(self) -> tuple[str, str]:
        """The message and the fix in the words of the command line, whatever `reword` did."""
        return self._as_raised or (self.message, self.fix)

    def reword(self, change: Callable[[str], str]) -> None:
        """Put the message and the fix in the words of another interface."""
        self._as_raised = self.as_raised
        self.message, self.fix = map(change, self._as_raised)

    def __str__(self) -> str:
        return f"{self.message}\nfix: {self.fix}" if self.fix else self.message


def missing_extra(user: str, extra: str) -> InputError:
    return InputError(
        f"{user} needs evalpact's {extra} extra, which is not installed",
        f'in a clone of evalpact, run: pip install ".[{extra}]"',
    )

"""The error for input that a user can put right."""


class InputError(Exception):
    """A bad call, file or setting. `message` names the cause and `fix` says what to do."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message}\nfix: {self.fix}" if self.fix else self.message


def missing_extra(user: str, extra: str) -> InputError:
    return InputError(
        f"{user} needs evalpact's {extra} extra, which is not installed",
        f'in a clone of evalpact, run: pip install ".[{extra}]"',
    )

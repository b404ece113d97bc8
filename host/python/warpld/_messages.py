"""Diagnostics, as an exception, warnings and log records."""

import inspect
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

_ERRORS = ("error*", "error", "fatal")
_LOG = logging.getLogger("warpld")


@dataclass(frozen=True)
class Message:
    """One diagnostic. `warpld explain CODE` describes its kind."""

    severity: str
    code: str
    text: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n  ".join([f"{self.text} [{self.code}]", *self.notes])


class Error(Exception):
    """A link, an edit or a launch has failed. `messages` has the errors, of which the first is usually the cause."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = tuple(messages)
        super().__init__(self.messages)

    @property
    def code(self) -> str:
        """That of the first message."""
        return self.messages[0].code

    def __str__(self) -> str:
        return "\n".join(map(str, self.messages))


class WarpldWarning(UserWarning):
    """The work was done, but may not be what was meant."""

    def __init__(self, message: Message) -> None:
        self.message = message
        super().__init__(message)


def _caller_level() -> int:
    """How many frames up from `report` the user's code is."""
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level


def report(rows: list[tuple[str, str, str, list[str]]], has_failed: bool) -> None:
    """Called by the compiled module with all that one step has said."""
    errors = []
    for severity, code, text, notes in rows:
        message = Message(severity, code, text, tuple(notes))
        if severity in _ERRORS:
            errors.append(message)
        elif severity == "warning":
            warnings.warn(WarpldWarning(message), stacklevel=_caller_level())
        else:
            _LOG.info("%s", message)
    if has_failed:
        raise Error(errors or [Message("error", "pass-error", "A built-in pass has failed", ())])

"""What Ebbtide raises. Each error is fit to show to a user as it stands."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from ebbtide.model.refs import Ref

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Origin:
    """Where something was read. Line 0 means that no line applies."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing wrong with the input."""

    message: str
    origin: Origin | None = None
    # For an unknown kind: its objects, with their apiVersion.
    unserved: tuple[tuple[Ref, str], ...] = ()

    def __str__(self) -> str:
        return f"{self.origin}: {self.message}" if self.origin else self.message


class EbbtideError(Exception):
    """The base of every error that is not a bug."""


class InputError(EbbtideError):
    """The input is wrong. Carries every problem found, and nothing has been written."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))

    def reworded(self, change: Callable[[str], str]) -> "InputError":
        return InputError(replace(each, message=change(each.message)) for each in self.problems)


class OutOfSight(InputError):
    """The input may be sound, but reading it takes what this command does not use, such as the network."""

    def __init__(self, message: str, origin: Origin | None = None) -> None:
        super().__init__([Problem(message, origin)])


class ClusterError(EbbtideError):
    """The cluster cannot be used: no credentials, no connection, or a request that it refused."""


class ApiError(ClusterError):
    """The API server answered with a failure. `causes` pairs a field with what is wrong with it."""

    def __init__(self, code: int, reason: str, message: str, causes: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.message = message
        self.causes = tuple(causes)


@contextmanager
def tolerating(*codes: int) -> Iterator[None]:
    """Like `suppress`, for the API server's answers with these codes."""
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


class OperationError(EbbtideError):
    """An operation was refused, failed or timed out. Running it again carries on from where it stopped."""

    def __init__(self, reasons: Iterable[str]) -> None:
        self.reasons = tuple(dict.fromkeys(reasons))
        super().__init__("\n".join(self.reasons))


def without_problems(results: Iterable[T | Problem]) -> list[T]:
    """Raises InputError with every problem among the results."""
    results = list(results)
    if problems := [result for result in results if isinstance(result, Problem)]:
        raise InputError(problems)
    return [result for result in results if not isinstance(result, Problem)]

"""The one error that users are meant to see, and what lies behind the others."""

from collections.abc import Iterator


class InputError(ValueError):
    """Something the user can put right. The message is one line: the file, the cause and the remedy."""


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error itself, and then each earlier one that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__

"""The errors that dgl_gsl raises on purpose. Each names the place, the cause and the cure."""

import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

# What a terminal would obey, and what would reverse the text after it.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class GslError(Exception):
    """Base class. The command line prints these as one message and exits with status 2."""


class DataError(GslError, ValueError):
    """A graph, tensor or file is malformed."""


class SettingError(GslError, ValueError):
    """A name or a setting is unknown, out of range, or impossible on this data or machine."""


class DownloadError(GslError, OSError):
    """A dataset could not be fetched."""


class RunFolderError(GslError, OSError):
    """A run folder cannot be read, or cannot be written without losing something."""


class TrainingError(GslError, RuntimeError):
    """Training started and could not go on."""


class DivergenceError(TrainingError):
    """The loss or a prediction is no longer finite."""


class MemoryLimitError(TrainingError, MemoryError):
    """The machine, a container, `ulimit` or the GPU had no more memory to give."""


class DataWarning(UserWarning):
    """Something that the data holds was left out, or something was added to it."""


def describe_unknown(kind: str, name: object, known: Collection[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest name and all the others."""
    nearest = get_close_matches(str(name).lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}."


def printable(text: object) -> str:
    """With control characters written out, so that the users' text cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def require_known(kind: str, name: object, known: Collection[str]) -> None:
    if name not in known:
        raise SettingError(describe_unknown(kind, name, known))


def require_setting(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise SettingError(f"{name} must be {rule}, but is {value!r}.")


@contextmanager
def plain_notices() -> Iterator[None]:
    """For scripts: print each `DataWarning` once, as a sentence with no file or line."""
    said, show_other = set(), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, DataWarning):
            show_other(message, category, *place, **more)
        elif str(message) not in said:
            said.add(str(message))
            print(f"Note: {printable(message)}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = show
        yield


@contextmanager
def exit_on_error() -> Iterator[None]:
    """For scripts: end on bad input with one message and status 2, and on Ctrl-C with 130."""
    try:
        yield
    except GslError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)

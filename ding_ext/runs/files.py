"""Writing so that a crash or a full disk leaves the old file whole."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ding_ext.core.errors import RunError
from ding_ext.settings.run import FORMAT


def check_format(number: object, path: Path | str) -> None:
    if not isinstance(number, int):
        raise RunError(f"{path} was not written by ding_ext: it has no format number.")
    if number > FORMAT:
        raise RunError(f"{path} has the newer format {number}, and this ding_ext reads up to {FORMAT}. Upgrade it.")


@contextlib.contextmanager
def naming_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch.save buries it in a RuntimeError
        if not isinstance(cause, OSError):
            raise
        raise RunError(f"Cannot write {path}: {cause.strerror or cause}.") from error


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with naming_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):  # it is in place by now, or could not even be made
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def append_line(path: Path, line: str) -> None:
    """Appends in one write, and takes back a line of which only part fitted."""
    data = f"{line}\n".encode()
    with naming_write_errors(path), path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise

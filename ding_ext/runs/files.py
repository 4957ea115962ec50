"""Writing so that a crash or a full disk leaves the old file whole."""

import contextlib
import os
import secrets
import shutil
import tempfile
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
    """A file that takes the place of `path` only once it is whole and on the disk.

    Until then it has no name, so that not even a killed process leaves it behind.
    """
    partial = path.parent / f".{secrets.token_hex(8)}.partial"  # neither a user's file nor another writer's
    try:
        with naming_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with _nameless_file(path.parent) as file:
                yield file
                _give_name(file, partial)
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):  # it is in place by now, or was never made
            partial.unlink()


def _nameless_file(folder: Path) -> BinaryIO:
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, OSError):  # only Linux has it, and not on every file system
        return tempfile.TemporaryFile(dir=folder)


def _give_name(file: BinaryIO, path: Path) -> None:
    """By a link where the system allows one, and otherwise by a copy."""
    _sync(file)
    try:
        # Python follows the link in /proc only if it is given a descriptor, which an absolute path then ignores.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except (NotImplementedError, OSError):
        file.seek(0)
        with path.open("xb") as copy:
            shutil.copyfileobj(file, copy)
            _sync(copy)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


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

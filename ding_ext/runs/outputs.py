"""Files that go where the user says, such as reports and exports. Only our own, unedited, are replaced unasked.

A hidden record beside each holds the digest of what we wrote.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.files import atomic, naming_write_errors, write_text


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Call it before the work, for every file that the work will write."""
    if not os.path.lexists(path):
        return
    if not path.is_symlink() and not path.is_file():
        raise ConfigError(f"{path} is not a file. Choose another name.")
    if not overwrite and not _is_ours(path):
        raise ConfigError(f"{path} was not written by ding_ext, or was changed since. Move it, or add --overwrite.")


@contextlib.contextmanager
def output(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """Like `atomic`, for a file that may be the user's."""
    check_replaceable(path, overwrite)
    with atomic(path) as file:
        yield file
        check_replaceable(path, overwrite)  # writing may have taken long
    with contextlib.suppress(OSError, RunError):  # without a record, the file merely counts as the user's
        write_text(_record(path), _digest(path))


def remove_if_ours(path: Path) -> None:
    if _is_ours(path):
        with naming_write_errors(path):
            path.unlink()
            _record(path).unlink()


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and _record(path).read_bytes() == _digest(path).encode()
    except OSError:
        return False


def _record(path: Path) -> Path:
    return path.with_name(f".{path.name}.ding_ext")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

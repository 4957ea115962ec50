"""A run folder is data: the code that its config names runs only if this user wrote that config, or says to."""

import contextlib
import hmac
import os
import re
import secrets
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.migrate import upgrade_config
from ding_ext.settings.loading import load_config
from ding_ext.settings.run import RACE

# Keys, and the values under them that are built in. A part of ours is checked for its base class before it is called.
_BUILT_IN = {
    r"(env|policy)\.type|policy\.(exploration|curiosity)(\.\w*parameters)?(\.path)?": r"ding_ext(\.\w+)*:\w+",
    r"env\.wrappers(\.path)?": r"gymnasium\.wrappers:(?!Record|Human)[A-Z]\w+",
    r"policy\..*activation(\.path)?": r"torch\.nn:[A-Z]\w+",
    r".*import_names": r"ding_ext(\.\w+)*",
}
_ONLY_TEXT = r"exp_name|demonstrations|module_path|data(\.(?!type$).*)?|env\.(user|item|response)\..*"
_WITHOUT_A_COLON = r".*import_names|policy\..*(_path|ckpt\w*)"  # modules, and the pickles that DI-engine would load
_MAY_BE_A_RULE, _A_RULE = r"baseline|init_from", r"[\w.]+:\w.*|.*\.py\b.*"  # by its module, or by its file


def sign(folder: RunFolder) -> None:
    """A user who can keep no key gets an unsigned run, which opens as a stranger's does."""
    with contextlib.suppress(OSError, RunError):
        if not (key := _key_file()).exists():
            key.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError), open(key, "xb", opener=_private) as file:
                file.write(secrets.token_bytes(32))
        write_text(folder.signature, _signature(folder))


def open_config(folder: RunFolder, trust: bool, section: str | None = None) -> tuple[dict[str, Any], bool]:
    """A run's config, and whether it is trusted. If not, it, or its `section`, must name only built-in code."""
    tree = upgrade_config(load_config(folder.config), folder.config)
    if trust or _is_signed(folder):
        return tree, True
    tree.pop(RACE, None)  # which only a resume reads, and only with trust
    if named := list(_foreign_code(tree if section is None else {section: tree.get(section)}, "")):
        raise ConfigError(
            f"{folder.config} was not written by you on this machine, or was edited since. It would import or call "
            f"{', '.join(named)}. If you trust that code, add --trust, or trust=True in Python."
        )
    tree.pop("module_path", None)
    return tree, False


def check_inherited(folder: RunFolder, tree: Mapping[str, Any], given: Container[str]) -> None:
    """Of settings that a new run takes from this one, but for the keys that the user has `given`."""
    named = [each for each in _foreign_code(tree, "") if each.partition("=")[0] not in given]
    if named and not _is_signed(folder):
        raise ConfigError(
            f"{folder.path} was not written by you on this machine, and going on from it would import or call "
            f"{', '.join(named)}. If you trust that code, give it as an override."
        )


def _foreign_code(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _foreign_code(part, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple | set):
        for part in value:
            yield from _foreign_code(part, key)
    elif isinstance(value, bytes):  # which a setting would take for text
        yield f"{key}={value!r}"
    elif isinstance(value, str) and re.fullmatch(_MAY_BE_A_RULE, key):
        yield from [f"{key}={value!r}"] if re.fullmatch(_A_RULE, value, re.DOTALL) else []
    elif isinstance(value, str) and value and not re.fullmatch(_ONLY_TEXT, key):
        built_in = any(re.fullmatch(at, key) and re.fullmatch(name, value) for at, name in _BUILT_IN.items())
        if not built_in and (":" in value or re.fullmatch(_WITHOUT_A_COLON, key)):
            yield f"{key}={value!r}"


def _is_signed(folder: RunFolder) -> bool:
    with contextlib.suppress(OSError):
        return hmac.compare_digest(folder.signature.read_bytes(), _signature(folder).encode())
    return False


def _signature(folder: RunFolder) -> str:
    if not (key := _key_file().read_bytes()):
        raise OSError("The key is empty, so anyone could sign with it.")
    return hmac.new(key, folder.config.read_bytes(), "sha256").hexdigest()


def _key_file() -> Path:
    return platformdirs.user_data_path("ding_ext") / "signing_key"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)

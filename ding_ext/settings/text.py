"""Values as people type them, in a YAML or JSON file or on the command line."""

import re
from typing import Any

import yaml

from ding_ext.core.errors import ConfigError

_TAG = "tag:yaml.org,2002:"
# In place of YAML 1.1's rules, under which 1e-3 and none are text, 010 is 8, and 2026-01-01 is a date.
_SCALARS = {
    "null": r"(?i:~|null|none|)",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?\d+(_\d+)*",
    "float": r"[-+]?((\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:\.inf|\.nan))",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {name} appears twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_number(self, node: Any) -> float:
        value = self.construct_yaml_float(node)
        return int(value) if "e" in node.value.lower() and value.is_integer() else value  # 1e5 is often a count


class _Dumper(yaml.CSafeDumper):
    """Quotes any text that either we or another YAML reader would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _SCALARS.items():
    for _side in _Loader, _Dumper:
        _side.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))
_Loader.add_constructor(_TAG + "float", _Loader.construct_number)


def parse(text: str | bytes, source: str) -> Any:
    """Reads YAML, of which JSON is a part. Nothing in it is run."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and isinstance(text, bytes) else ""
        hint = " Indent with spaces, not tabs." if "cannot start any token" in str(error.problem) and line else ""
        raise ConfigError(f"{source}{line}: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{source}: {error.reason} at byte {error.position}. Save it as UTF-8.") from None
    except ValueError as error:
        raise ConfigError(f"{source}: {error}.") from None


def dump(tree: Any) -> str:
    try:
        return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    except yaml.representer.RepresenterError as error:
        raise ConfigError(f"A config can hold only numbers, text, lists and dicts, not {error.args[1]!r}.") from None

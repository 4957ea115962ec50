"""Values as people type them, in a YAML or JSON file or on the command line."""

import re
from typing import Any

import yaml

from ding_ext.core.errors import ConfigError
from ding_ext.settings.limits import check_depth, check_size

FREE_TEXT = "exp_name"  # taken as typed, even where it reads as a switch or as None
_TAG = "tag:yaml.org,2002:"
# In place of YAML 1.1's rules, under which 1e-3 and none are text, 010 is 8, and 2026-01-01 is a date.
_SCALARS = {
    "null": r"(?i:~|null|none|)",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?\d+(_\d+)*",
    "float": r"[-+]?((\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:\.inf|\.nan))",
    "merge": r"<<",
}


class Spelled:
    """A number that remembers how it was typed, in case its setting turns out to be text: 1.10 is not "1.1"."""

    spelling: str
    real: Any  # the plain number

    def __str__(self) -> str:
        return self.spelling


class _SpelledInt(Spelled, int):
    pass


class _SpelledFloat(Spelled, float):
    pass


def _spelled(number: float, spelling: str) -> float:
    if str(number) == spelling:
        return number
    spelled = _SpelledInt(number) if isinstance(number, int) else _SpelledFloat(number)
    spelled.spelling = spelling
    return spelled


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a name", problem_mark=key.start_mark)
            if key.value == FREE_TEXT and isinstance(value, yaml.ScalarNode) and value.value:
                value.tag = _TAG + "str"
            if (name := key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {name} appears twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_number(self, node: Any) -> float:
        value = self.construct_yaml_float(node)
        is_count = "e" in node.value.lower() and value.is_integer()  # as 1e5 often is
        return _spelled(int(value) if is_count else value, node.value)


class _Dumper(yaml.CSafeDumper):
    """Quotes any text that either we or another YAML reader would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _SCALARS.items():
    for _side in _Loader, _Dumper:
        _side.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: _spelled(int(node.value), node.value))
_Loader.add_constructor(_TAG + "float", _Loader.construct_number)
_Dumper.add_representer(_SpelledInt, lambda dumper, number: dumper.represent_int(int(number)))
_Dumper.add_representer(_SpelledFloat, lambda dumper, number: dumper.represent_float(float(number)))


def parse(text: str | bytes, source: str) -> Any:
    """Reads YAML, of which JSON is a part. Nothing in it is run."""
    try:
        _check_nesting(text, source)
        loader = _Loader(text)
        node = loader.get_single_node()
        check_size(node, source)
        return node and loader.construct_document(node)
    except ConfigError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and isinstance(text, bytes) else ""
        hint = " Indent with spaces, not tabs." if "cannot start any token" in str(error.problem) and line else ""
        raise ConfigError(f"{source}{line}: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{source}: {error.reason} at byte {error.position}. Save it as UTF-8.") from None
    except ValueError as error:
        raise ConfigError(f"{source}: {error}.") from None
    except (LookupError, AttributeError, TypeError):  # as PyYAML's constructors fail
        raise ConfigError(f"{source}: a value does not fit its tag, such as !!bool.") from None


def _check_nesting(text: str | bytes, source: str) -> None:
    """Before any node is built, since the C library builds them recursively and would crash."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        check_depth(depth, source)


def dump(tree: Any) -> str:
    try:
        return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    except yaml.representer.RepresenterError as error:
        raise ConfigError(f"A config can hold only numbers, text, lists and dicts, not {error.args[1]!r}.") from None

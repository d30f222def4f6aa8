"""Reading the files that users write: text, and YAML or JSON within fixed limits."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from rewardsmith.core.errors import InputError

MAX_FILE_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000

_TOO_DEEP = f"the document is nested more than {MAX_DEPTH} levels deep"
_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"


def read_text(path: Path | str) -> str:
    """A UTF-8 file's text, without a byte-order mark and with `\\n` line ends."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"cannot read {path}: {cause}") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
    return text


def load_yaml(text: str) -> Any:
    """The plain data in a YAML or JSON document. Keys are text, and each may appear once."""
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"the document is larger than {MAX_FILE_BYTES >> 20} MiB")
    text = text.removeprefix("\ufeff")
    try:
        # JSON is not quite a subset of the YAML that libyaml reads.
        data = json.loads(text, object_pairs_hook=_json_object)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError:
        return _load(text)
    _limit_data(data)
    return data


def _load(text: str) -> Any:
    try:
        _limit_events(yaml.parse(text, _Loader))
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, text)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise InputError(f"line {line}: {error.reason}") from None
    except ValueError as error:  # a lone surrogate, or a number with thousands of digits
        raise InputError(f"cannot read the document: {error}") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    cause = " ".join(filter(None, [error.problem, error.context]))
    lines = text.split("\n")
    here, before = ("".join(lines[index : index + 1]) for index in (line, line - 1))
    if re.match(r" *\t", here):
        cause = "YAML is indented with spaces, not tabs"
    elif here.startswith("```"):
        cause = "remove the Markdown fence"
    elif before.lstrip().startswith("//") or here.lstrip().startswith("//"):
        cause = "a comment starts with #, not //"
    elif re.search(r":\xa0|^ *\xa0", f"{before}\n{here}", re.MULTILINE):
        cause = "replace the no-break space on this line or the one above with a plain space"
    elif "mapping values" in cause:
        cause += "; check the indentation, and put quotes around a value that holds ': '"
    elif error.context_mark and error.context_mark.line != line:
        cause += f" that starts on line {error.context_mark.line + 1}"
    return f"line {line + 1}: {cause}"


class _Loader(yaml.CSafeLoader):
    """Reads `1e-3` as a number, and leaves `no`, `on`, `1:30` and dates as text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.CSafeLoader.yaml_constructors.items()
        if tag is None or tag.removeprefix(_TAG) in ("null", "str", "seq", "map")
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuse a repeated key, then apply `<<` so that none is repeated afterwards either."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"line {key.start_mark.line + 1}: a key must be plain text")
            if key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value!r} is given twice")
            seen.add(key.value)
        super().flatten_mapping(node)
        values = {key.value: value for key, value in node.value}
        node.value = [(yaml.ScalarNode(f"{_TAG}str", key), value) for key, value in values.items()]


def _scalar(kind: str, pattern: str, convert: Any = None) -> None:
    _Loader.add_implicit_resolver(_TAG + kind, re.compile(rf"(?i:{pattern})\Z"), None)

    def construct(loader: Any, node: Any) -> Any:
        return convert(loader.construct_scalar(node))

    if convert:
        _Loader.add_constructor(_TAG + kind, construct)


_scalar("null", "~|null|")
_scalar("merge", "<<")
_scalar("bool", "true|false", lambda text: text.lower() == "true")
_scalar("int", f"[-+]?{_DIGITS}", int)
_scalar("float", rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?[0-9]+)?", float)


def _limit_events(events: Iterable[Any]) -> None:
    """Refuse a document that would be too deep or too large once its aliases are expanded."""
    values = characters = 0
    anchors: dict[str | None, tuple[int, int, int]] = {}  # values, characters and height
    unclosed: list[list[Any]] = []  # anchor, the two counts at its start, and its height so far
    for event in events:
        where, height = f"line {event.start_mark.line + 1}", 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append([event.anchor, values, characters, 1])
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before, height = unclosed.pop()
            anchors[anchor] = (values - values_before, characters - characters_before, height)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (1, len(event.value), 0)
            values, characters = values + 1, characters + len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(f"{where}: *{event.anchor} refers to nothing complete above it")
            more_values, more_characters, height = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
        if unclosed:
            unclosed[-1][3] = max(unclosed[-1][3], height + 1)
        if len(unclosed) + height > MAX_DEPTH:
            raise InputError(f"{where}: {_TOO_DEEP}")
        if values > MAX_VALUES or characters > MAX_FILE_BYTES:
            raise InputError(
                f"{where}: with its aliases expanded, the document holds more than "
                f"{MAX_VALUES:,} values or {MAX_FILE_BYTES >> 20} MiB"
            )


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise InputError(f"{key!r} is given twice")
        data[key] = value
    return data


def _limit_data(data: Any) -> None:
    level, values = [data], 0
    for _ in range(MAX_DEPTH + 1):
        values += len(level)
        if values > MAX_VALUES:
            raise InputError(f"the document holds more than {MAX_VALUES:,} values")
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    raise InputError(_TOO_DEEP)

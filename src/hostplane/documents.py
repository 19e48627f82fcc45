"""Reading the YAML and JSON files that users hand us, and writing YAML back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from hostplane.errors import InputError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_NODES = 1_000_000  # with aliases expanded

Document = dict[str, Any]


class _Loader(yaml.CSafeLoader):
    """Gives JSON's types, as Kubernetes does, and refuses a repeated key instead of dropping one value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == "tag:yaml.org,2002:merge":
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark)
            seen.add(key.value)
            key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def read(path: Path) -> bytes:
    """The start of a file: all of it, or enough for `load_all` to refuse it."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def load_all(data: bytes, source: str) -> list[Document]:
    """Every document that is not empty. Errors name `source` and a line, and never quote a value."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{source} is larger than {MAX_BYTES // 2**20} MiB")
    try:
        check_shape(data)
        documents = [document for document in yaml.load_all(data, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " (such as a tab in the indentation)" * ("cannot start any token" in str(error.problem))
        raise InputError(f"{source}{line}: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}") from None
    except (ValueError, KeyError):
        raise InputError(f"{source} holds a value that does not fit its YAML type") from None
    if not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{source} must hold keys and values, not a list or plain text")
    return documents


def load_one(data: bytes, source: str) -> Document:
    """The only document; an empty file gives an empty one."""
    documents = load_all(data, source)
    if len(documents) > 1:
        raise InputError(f"{source} holds {len(documents)} documents where one is expected")
    return documents[0] if documents else {}


def load_objects(data: bytes, source: str) -> list[Document]:
    """Kubernetes objects, with each `kind: List` taken apart."""
    loaded = load_all(data, source)
    lists = [(each.get("items") or []) if each.get("kind") == "List" else [each] for each in loaded]
    if not all(isinstance(items, list) and all(isinstance(item, dict) for item in items) for items in lists):
        raise InputError(f"{source}: the items of a List must be objects")
    return [item for items in lists for item in items]


def files(path: Path) -> list[Path]:
    """The file, or the YAML and JSON files in the folder."""
    return (
        sorted(each for each in path.iterdir() if each.suffix in (".yaml", ".yml", ".json"))
        if path.is_dir()
        else [path]
    )


def load_file(path: Path) -> Document:
    return load_one(read(path), str(path))


def dump(document: Document) -> str:
    return dump_all([document])


def dump_all(documents: Iterable[Document]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def check_shape(data: bytes) -> None:
    """Walk the events first: libyaml's composer overflows the stack on deep input, and aliases multiply."""
    nodes = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_NODES  # an alias to an unfinished node is endless
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = nodes - before
        nodes += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or nodes > MAX_NODES:
            limit = f"nested over {MAX_DEPTH} deep" if len(opened) > MAX_DEPTH else f"over {MAX_NODES:,} values"
            raise yaml.MarkedYAMLError(problem=limit)

"""Write docs/reference/ from the commands and the resource types: python -m tools.reference"""

import json
from pathlib import Path

import click

from hostplane.api import cluster, crds, pool
from hostplane.cli import root

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "Generated from the code by `make reference`."
SHARED = ("kubeconfig", "context", "namespace", "help")


def pages():
    return {"commands.md": commands(), "resources.md": resources()}


def commands():
    top = click.Context(root, info_name="hostplane")
    intro = (
        f"# Commands\n\n{NOTICE} Commands that talk to a management cluster take these, before or after their name:\n"
    )
    shared = _options(top, [each for each in root.params if each.name in SHARED])
    return "\n".join([intro, shared, *(section for name in root.list_commands(top) for section in _command(top, name))])


def _command(parent, name):
    command = parent.command.get_command(parent, name)
    ctx = click.Context(command, parent, name, **command.context_settings)
    usage = " ".join([ctx.command_path, *command.collect_usage_pieces(ctx)])
    own = [each for each in command.params if each.name not in SHARED or name == "operator"]
    text = " ".join(command.help.split())
    yield (
        "\n".join(
            [f"## {ctx.command_path.removeprefix('hostplane ')}\n", f"    {usage}\n", f"{text}\n", _options(ctx, own)]
        ).rstrip()
        + "\n"
    )
    for inner in command.list_commands(ctx) if isinstance(command, click.Group) else ():
        yield from _command(ctx, inner)


def _options(ctx, params):
    records = filter(None, (each.get_help_record(ctx) for each in params if isinstance(each, click.Option)))
    return _table(("Option", "Meaning"), [(f"`{flags}`", meaning) for flags, meaning in records])


def resources():
    others = "[Machines](../machines.md) and [extensions](../extensions.md) have pages of their own."
    sections = [f"# Resources\n\n{NOTICE} `kubectl explain` shows the same. {others}\n"]
    for resource in (cluster.RESOURCE, pool.RESOURCE):
        schema = crds.definition(resource)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        sections += [f"## {resource.kind.name}\n", f"`{resource.kind.api_version}`. {schema['description']}\n"]
        sections.append(_table(("Field", "Type", "Default", "Meaning"), list(_fields(schema, "", {}))))
    return "\n".join(sections)


def _fields(schema, path, seen):
    for name, field in schema.get("properties", {}).items():
        inner, here = field.get("items", field), f"{path}{name}{'[]' * ('items' in field)}"
        kind = " or ".join(inner.get("enum", [])) or (
            "map" if "additionalProperties" in inner else inner.get("type", "any")
        )
        default = f"`{json.dumps(field['default'])}`" if "default" in field and "properties" not in field else ""
        meaning = "Required. " * (name in schema.get("required", [])) + field["description"]
        first = seen.setdefault(json.dumps(inner.get("properties")), here) if inner.get("properties") else here
        yield f"`{here}`", kind, default, meaning + f" Its fields are those of `{first}`." * (first != here)
        yield from _fields(inner, f"{here}.", seen) if first == here else ()


def _table(head, rows):
    lines = [head, ["---"] * len(head), *rows] if rows else []
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text)

"""Printing results, the way kubectl does."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from hostplane import documents
from hostplane.kube.kinds import Object


def table(*rows: Sequence[str]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def document(obj: Object, form: str) -> None:
    """`form` is json or yaml."""
    obj.get("metadata", {}).pop("managedFields", None)
    click.echo(json.dumps(obj, indent=2) if form == "json" else documents.dump(obj).rstrip("\n"))


def age(timestamp: str) -> str:
    seconds = max((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds(), 0)
    unit, size = next((each for each in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * each[1]), ("s", 1))
    return f"{int(seconds // size)}{unit}"

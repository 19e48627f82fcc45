"""Programs' log files: keeping them small, and finding why a program ended."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from hostplane import files

MAX_BYTES = 10 * 2**20
_TAIL_BYTES = 64 * 1024
_LINE_LENGTH = 500
_FATAL = re.compile(
    r'^(Error: |panic: |fatal error: |flag provided but|invalid (boolean )?value |F\d{4} )|"command failed"'
    r'|"Error starting|"level":"(fatal|panic)"|error verifying flags|failed to verify flags'
)


def previous(log: Path) -> Path:
    return log.with_suffix(".1")


def rotate(log: Path) -> None:
    """Copy and truncate, as the program holds the file open. A line written between the two is lost."""
    if size(log) > MAX_BYTES:
        with log.open("rb") as source, files.replacing(previous(log), durable=False) as copy:
            shutil.copyfileobj(source, copy)
        os.truncate(log, 0)


def size(log: Path) -> int:
    return log.stat().st_size if log.exists() else 0


def tail(log: Path, since: int = 0) -> list[str]:
    """The last lines, but none from before the offset `since`."""
    if not (end := size(log)):
        return []
    with log.open("rb") as file:
        file.seek(max(since if since <= end else 0, end - _TAIL_BYTES))
        return file.read().decode(errors="replace").splitlines()


def last_words(lines: Iterable[str]) -> str:
    """The last line, unless a usage text or a stack trace follows the one that gives the cause."""
    said = [line.strip() for line in lines if line.strip()]
    telling = [line for line in said if _FATAL.search(line)] or said or [""]
    return telling[-1][:_LINE_LENGTH]

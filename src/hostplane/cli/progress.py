"""Telling the user what is being waited for: live on a terminal, and as plain lines elsewhere."""

import sys
import time
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress


class Progress:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._began = time.monotonic()
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._said: dict[str, str] = {}

    @property
    def elapsed(self) -> str:
        return f"{time.monotonic() - self._began:.1f}s"

    def say(self, message: str, subject: str = "") -> None:
        """On a terminal it replaces the last message on that subject."""
        if self._said.get(subject) == message:
            return
        self._said[subject] = message
        text = f"{subject}: {message}" if subject else message
        if self._live:
            self._display.update(self._task(subject), description=text)
        else:
            print(text, file=sys.stderr)

    def download(self, name: str, done: int, total: int) -> None:
        if self._live:
            self._display.update(self._task(name), description=f"fetching {name}", completed=done, total=total)
        else:
            self.say(f"fetching {total / 1e6:.0f} MB", name)

    def note(self, message: str) -> None:
        """A line that stays."""
        self.clear()
        print(message, file=sys.stderr)

    def clear(self) -> None:
        if self._tasks:
            self._display.stop()
            self._tasks.clear()
            del self._display

    def _task(self, subject: str) -> "rich.progress.TaskID":
        if subject not in self._tasks:
            self._tasks[subject] = self._display.add_task("", total=None)
        return self._tasks[subject]

    @cached_property
    def _display(self) -> "rich.progress.Progress":
        from rich import console, progress, text  # slow to import, and only terminals need it

        class Bar(progress.BarColumn):
            def render(self, task: progress.Task) -> console.RenderableType:  # type: ignore[override]
                return super().render(task) if task.total else text.Text()

        columns = [progress.SpinnerColumn(finished_text="✓"), progress.TextColumn("{task.description}", markup=False)]
        display = progress.Progress(*columns, Bar(), console=console.Console(stderr=True), transient=True)
        display.start()
        return display

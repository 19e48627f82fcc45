"""The manual's examples. Those that need only this machine are run; all others are parsed."""

import re
import shlex
import sys
from pathlib import Path

import click
import pytest

from hostplane import documents
from hostplane.api import validation
from hostplane.api.cluster import HCP, spec_of
from hostplane.api.pool import POOL, template_of
from hostplane.cli import root
from tests.support.command import PROGRAM
from tests.support.programs import run
from tools import reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(), re.M | re.S)


def parse(command, arguments, parent=None):
    with command.make_context(command.name, arguments, parent) as ctx:
        if isinstance(command, click.Group):
            name, *rest = [*ctx._protected_args, *ctx.args]
            parse(command.resolve_command(ctx, [name])[1], rest, ctx)


@each_page
def test_commands_and_their_options_exist(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _, value, *__: value)  # the examples' files need not exist
    text = "\n".join(blocks(page, "sh|console")).replace("\\\n", "")
    for line in re.findall(r"(?:^|\$ |\| )hostplane (.*)", text, re.M):
        parse(root, shlex.split(line.partition(" > ")[0], comments=True))


@each_page
def test_specs_are_valid(page):
    for document in (each for block in blocks(page, "yaml") for each in documents.load_all(block.encode(), page.name)):
        if document.get("kind") == POOL.name:
            validation.check(template_of(document))
        elif document.get("kind") == HCP.name or list(document) == ["spec"]:
            validation.check(spec_of(document))


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_reference_is_current():
    assert {path.name: path.read_text() for path in reference.FOLDER.iterdir()} == reference.pages(), "make reference"


async def test_the_walks_through_a_laptop_run(own_home, tmp_path):
    env = own_home.env | {"PATH": f"{Path(PROGRAM).parent}:{own_home.env['PATH']}"}
    for name in ("laptop", "instant", "day-two", "operations"):
        script = "".join(blocks(ROOT / f"docs/{name}.md", "sh"))
        assert await run("sh", "-ec", f"cd {shlex.quote(str(tmp_path))}\n{script}", env=env)


async def test_the_examples_of_fixtures_pass(tmp_path):
    *tests, script = blocks(ROOT / "docs/testing.md", "python")
    (tmp_path / "test_it.py").write_text("\n".join(tests))
    assert "2 passed" in await run(sys.executable, "-m", "pytest", tmp_path)
    assert "kube-system" in await run(sys.executable, "-c", script)

"""The supervisor, with a small Python server as its program."""

import os
import subprocess
import sys

import msgspec
import psutil
import pytest

from hostplane.programs import logs
from hostplane.programs.program import Folder, Probe, Program
from hostplane.programs.supervision import Supervision, groups_folder
from hostplane.runtimes.processes import health, ports
from tests.support.observing import processes_under
from tests.support.waiting import eventually


@pytest.fixture
async def supervision(tmp_path):
    (home := tmp_path / ("longer-than-a-socket-path-" * 5)).mkdir()
    supervision = Supervision(home, owner=os.getpid())
    await supervision.start()
    yield supervision
    await supervision.stop()
    assert processes_under(home) == []


def server(home, name="web", prelude="", **fields):
    port = ports.claim(home)
    serve = f"HTTPServer(('127.0.0.1', {port}), SimpleHTTPRequestHandler).serve_forever()"
    script = f"{prelude}\nfrom http.server import *\n{serve}"
    return Program(
        name=name, fingerprint="1", command=[sys.executable, "-c", script], probe=Probe(port, "/", "/"), **fields
    )


async def kill_supervisor(supervision):
    [process] = (each for each in processes_under(supervision.home) if each.cwd() == str(supervision.home))
    process.kill()
    await eventually(lambda: process not in processes_under(supervision.home))


async def test_a_crash_is_told_with_its_last_line_and_retried_ever_more_slowly(supervision):
    crashing = server(supervision.home, prelude="import sys, time; print(time.time(), flush=True); sys.exit('no luck')")
    await supervision.put("a", [crashing, server(supervision.home, "dependent", after=["web"])])

    async def fourth_crash():
        states = await supervision.states("a")
        return states["web"].crashes >= 4 and states

    states = await eventually(fourth_crash)
    assert (states["web"].problem, states["dependent"].starts) == ("exited with status 1: no luck", 0)
    times = [float(line) for line in logs.tail(Folder(groups_folder(supervision.home) / "a", "web").log)[::2]]
    assert times[3] - times[2] >= 0.8


async def test_a_new_supervisor_adopts_survivors_and_signals_nothing_else(supervision):
    await supervision.put("a", [server(supervision.home), server(supervision.home, "dies")])
    await health.until_ready(supervision, "a")
    before = await supervision.states("a")
    await kill_supervisor(supervision)
    psutil.Process(before["dies"].pid).kill()
    # What a process with a reused id would look like: the same command in the same folder, but not started by us.
    folder = Folder(groups_folder(supervision.home) / "a", "dies").path
    with subprocess.Popen(["sleep", "600"], cwd=folder, start_new_session=True) as stranger:
        await supervision.start()
        await health.until_ready(supervision, "a")
        await eventually(lambda: restarted(supervision, before))
        await supervision.stop()
        assert stranger.poll() is None
        stranger.kill()


async def restarted(supervision, before):
    after = await supervision.states("a")
    return after["web"].pid == before["web"].pid and after["dies"].pid not in (0, before["dies"].pid)


async def test_stop_ends_what_a_killed_supervisor_left(supervision):
    await supervision.put("a", [server(supervision.home)])
    await health.until_ready(supervision, "a")
    await kill_supervisor(supervision)
    await supervision.stop()
    assert processes_under(supervision.home) == []


async def test_a_log_is_rotated_and_a_reloaded_file_restarts_nothing(supervision):
    program = server(supervision.home, prelude=f"print('x' * {logs.MAX_BYTES + 1}, flush=True)", files={"key": "old"})
    folder = Folder(groups_folder(supervision.home) / "a", "web")
    await supervision.put("a", [program])
    await eventually(lambda: logs.size(logs.previous(folder.log)) > logs.MAX_BYTES > logs.size(folder.log))
    states = await supervision.put("a", [msgspec.structs.replace(program, files={"key": "new"})])
    assert ((folder.files / "key").read_text(), states["web"].starts) == ("new", 1)


async def test_everything_ends_with_its_owner(tmp_path):
    (home := tmp_path / "home").mkdir()
    with subprocess.Popen(["sleep", "600"]) as owner:
        supervision = Supervision(home, owner=owner.pid, disposable=True)
        await supervision.start()
        await supervision.put("a", [server(home)])
        await health.until_ready(supervision, "a")
        owner.kill()
    await eventually(lambda: not home.exists() and not processes_under(home))

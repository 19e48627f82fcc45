"""How long a test waits for `kube_cluster`, as pytest reports it."""

import re
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench import by_hand
from bench.report import median, seconds
from tests.support.programs import run as run_program

TESTS = """import time, pytest
@pytest.mark.parametrize("index", range({count}))
def test_it(kube_cluster, index):
    time.sleep({pause})
"""


async def run(report, options):
    floor = await median(partial(by_hand.start_seconds, tuned=True), 3)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "test_it.py"
        pytest = partial(run_program, sys.executable, "-m", "pytest", file, "--durations=0", "--durations-min=0")

        async def setups(count, pause):
            file.write_text(TESTS.format(count=count, pause=pause))
            found = re.findall(r"([\d.]+)s setup .*\[(\d+)\]", await pytest())
            return [float(taken) for taken, _ in sorted(found, key=lambda each: each[1])]

        first = statistics.median([(await setups(1, 0))[0] for _ in range(3)])
        report.add("First `kube_cluster`", first, baseline=floor, against="the floor", ratio_at_most=1.1)
        report.add("Later ones, with tests of 1.5 floors", max((await setups(4, floor * 1.5))[1:]), at_most=0.1)
        file.write_text("def test_it(): pass")
        without = await median(lambda: seconds(pytest("-p", "no:hostplane")), 5)
        report.add(
            "A pytest run that uses no cluster",
            await median(lambda: seconds(pytest()), 5),
            baseline=without,
            against="without the plugin",
        )

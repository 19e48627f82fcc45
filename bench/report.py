"""The table that benchmarks fill in. A target that is missed is shown, and fails nothing."""

import statistics
import time


class Report:
    def __init__(self):
        print("| Measure | hostplane | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|", flush=True)

    def add(self, measure, value, unit="s", *, baseline=None, against="", at_most=None, ratio_at_most=None):
        """`baseline` is the figure of `against`, in the same unit. A target is a value or a ratio."""
        ratio = value / baseline if baseline else None
        if ratio_at_most is not None:
            target, met = f"{ratio_at_most}x", ratio <= ratio_at_most
        else:
            target, met = ("", None) if at_most is None else (_figure(at_most, unit), value <= at_most)
        cells = [
            measure,
            _figure(value, unit),
            "" if baseline is None else f"{_figure(baseline, unit)} ({against})",
            "" if ratio is None else f"{ratio:.2f}x",
            target,
            {None: "", True: "yes", False: "**no**"}[met],
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value, unit):
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


async def seconds(work):
    """How long an awaitable takes."""
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def median(measure, runs):
    """Of `await measure()`, run that many times."""
    return statistics.median([await measure() for _ in range(runs)])

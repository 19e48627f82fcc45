import asyncio

from hostplane.errors import HostplaneError
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import alongside
from tests.support.waiting import eventually


async def test_additions_during_a_pass_give_one_more_and_delay_no_other_key():
    calls, release = [], asyncio.Event()

    async def reconcile(key):
        calls.append(key)
        if key == "stuck":
            await release.wait()

    queue = Queue("test", reconcile, workers=3)
    async with alongside(queue.run()):
        queue.add("stuck")
        await eventually(lambda: calls)
        for key in ("stuck", "stuck", "other"):
            queue.add(key)
        await eventually(lambda: "other" in calls)
        assert calls == ["stuck", "other"]
        release.set()
        await eventually(lambda: len(calls) > 2)
        assert calls == ["stuck", "other", "stuck"]


async def test_a_failure_and_a_returned_delay_each_bring_another_pass():
    outcomes = [HostplaneError("expected"), ValueError("unexpected"), 0.01, None, "never reached"]

    async def reconcile(_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    queue = Queue("test", reconcile, workers=1)
    async with alongside(queue.run()):
        queue.add("key")
        await eventually(lambda: len(outcomes) == 1)
        await asyncio.sleep(0.3)
        assert outcomes == ["never reached"]

import asyncio

import pytest

from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.election import Election, LeadershipLostError, Timing
from hostplane.kube.events import Recorder
from hostplane.kube.objects import Key
from hostplane.kube.tasks import alongside
from tests.support.relay import relayed
from tests.support.waiting import eventually


async def lead(client, namespace, name, timing, history):
    async with Election(client, Key(namespace, "lock"), timing, name).leading():
        history.append(f"{name} leads")
        try:
            await asyncio.Event().wait()
        finally:
            history.append(f"{name} stops")


async def test_a_leader_that_stops_hands_over_without_the_lease_running_out(api, namespace):
    history, timing = [], Timing(3600, 3000, 0.5)
    first = asyncio.create_task(lead(api, namespace, "first", timing, history))
    await eventually(lambda: history)
    async with alongside(lead(api, namespace, "second", timing, history)):
        await asyncio.sleep(0.6)
        first.cancel()
        await eventually(lambda: "second leads" in history)
        assert history == ["first leads", "first stops", "second leads"]


async def test_a_leader_that_is_cut_off_stops_before_its_successor_starts(api, namespace):
    history, timing = [], Timing(4, 2, 0.2)
    async with relayed(api.config) as relay, Client(relay.config) as client:
        first = asyncio.create_task(lead(client, namespace, "first", timing, history))
        await eventually(lambda: history)
        async with alongside(lead(api, namespace, "second", timing, history)):
            relay.flowing.clear()
            with pytest.raises(LeadershipLostError):
                await first
            await eventually(lambda: "second leads" in history)
            assert history == ["first leads", "first stops", "second leads"]


async def test_an_event_that_repeats_is_sent_once(api, namespace):
    obj, recorder = await api.create(kinds.CONFIG_MAP.new("a", namespace)), Recorder(api, "test")

    async def messages():
        found = [(each["type"], each["message"]) for each in await api.list_all(kinds.EVENT, namespace)]
        return ("Normal", "mended") in found and found

    async with alongside(recorder.run()):
        for _ in range(3):
            recorder.warning(obj, "Broken", "it is broken")
        recorder.normal(obj, "Mended", "mended")
        assert await eventually(messages) == [("Warning", "it is broken"), ("Normal", "mended")]

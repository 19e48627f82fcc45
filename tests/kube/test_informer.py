import asyncio
from pathlib import Path

import aiohttp
import pytest

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind
from hostplane.kube.objects import Key, labels
from hostplane.kube.serving import health_app, serving
from hostplane.kube.tasks import alongside, settle
from hostplane.runtimes.processes import ports
from hostplane.testing import preloading
from tests.support.relay import relayed
from tests.support.waiting import eventually


def config_map(name, namespace, **data):
    return kinds.CONFIG_MAP.new(name, namespace, metadata={"labels": {"team": name[0]}}, data=data)


def names(informer):
    return {Key.of(each).name for each in informer.values()}


async def test_it_lists_in_pages_then_follows_changes_and_indexes_them(api, namespace):
    await settle(api.create(config_map(f"a{index}", namespace)) for index in range(520))
    informer = Informer(api, kinds.CONFIG_MAP, namespace)
    by_team = informer.index(lambda obj: [labels(obj)["team"]])
    async with alongside(informer.run()):
        await informer.ready()
        assert len(by_team["a"]) == 520
        await api.create(config_map("big", namespace, text="x" * 900_000))
        await api.delete(kinds.CONFIG_MAP, "a0", namespace)
        await eventually(lambda: len(by_team["a"]) == 519)
        assert len(by_team["b"][0]["data"]["text"]) == 900_000


async def test_a_silent_stall_fails_health_and_ends_with_what_was_missed(api, namespace, tmp_path):
    await api.create(config_map("doomed", namespace))
    port = ports.claim(tmp_path)
    async with relayed(api.config) as relay, Client(relay.config, timeout=3) as client, aiohttp.ClientSession() as http:

        async def get(path):
            async with http.get(f"http://127.0.0.1:{port}{path}") as response:
                return response.status, await response.text()

        async def health_is(status):
            return (await get("/healthz"))[0] == status

        informer, deleted = Informer(client, kinds.CONFIG_MAP, namespace, period=1), []
        informer.on_change(lambda old, new: new or deleted.append(Key.of(old).name))
        async with alongside(informer.run()), serving(health_app(lambda: [informer.problem]), "127.0.0.1", port):
            await eventually(lambda: health_is(200))
            relay.flowing.clear()
            await api.delete(kinds.CONFIG_MAP, "doomed", namespace)
            await api.create(config_map("new", namespace))
            await eventually(lambda: health_is(503))
            assert "process_cpu_seconds_total" in (await get("/metrics"))[1]
            relay.flowing.set()
            await eventually(lambda: health_is(200))
            assert (names(informer), deleted) == ({"new"}, ["doomed"])


async def test_an_expired_version_leads_to_a_new_list(api, namespace, caplog):
    """A CRD's cache begins when the CRD does, so it cannot serve a watch from the cluster's first version."""
    kind = Kind("example.com/v1", "Greeting", "greetings")
    crd = preloading.read([Path(__file__).parents[2] / "examples/kopf-operator/crd.yaml"])
    await preloading.apply(api, [*crd, kind.new("first", namespace)])
    informer = Informer(api, kind, namespace)

    def fall_behind(old, new):
        if Key.of(new).name == "first":
            informer._version = 1

    informer.on_change(fall_behind)
    async with alongside(informer.run()):
        await eventually(lambda: "too old resource version" in caplog.text)
        await api.create(kind.new("new", namespace))
        await eventually(lambda: names(informer) == {"first", "new"} and informer.problem is None)


async def test_it_outlasts_a_spell_of_401s_by_reading_its_token_again(api, namespace, token, tmp_path):
    (file := tmp_path / "token").write_text("not-a-token")
    async with Client(Config(api.config.server, api.config.ca, token_file=file)) as client:
        informer = Informer(client, kinds.CONFIG_MAP, namespace)
        async with alongside(informer.run()):
            with pytest.raises(HostplaneError, match="Unauthorized"):
                await informer.ready()
            await api.create(config_map("new", namespace))
            file.write_text(await token())
            await eventually(lambda: names(informer) == {"new"} and informer.problem is None)


async def test_it_holds_no_more_than_its_clients_limit(api, namespace):
    async with Client(api.config, max_bytes=2**20) as client:
        informer = Informer(client, kinds.CONFIG_MAP, namespace)
        async with alongside(informer.run()):
            await informer.ready()
            for index in range(4):
                await api.create(config_map(f"a{index}", namespace, text="x" * 400_000))
            await eventually(lambda: "limit of 1 MiB" in (informer.problem or ""))
            assert len(names(informer)) == 2


async def test_a_remembered_write_is_not_undone_by_older_events(api, namespace):
    async with relayed(api.config) as relay, Client(relay.config) as client:
        informer, seen = Informer(client, kinds.CONFIG_MAP, namespace), []
        informer.on_change(lambda _, new: seen.append(new["data"]["n"]))
        async with alongside(informer.run()):
            await eventually(lambda: informer.problem is None)
            relay.flowing.clear()
            await api.apply(config_map("a", namespace, n="1"))
            informer.remember(await api.apply(config_map("a", namespace, n="2")))
            relay.flowing.set()
            await api.apply(config_map("a", namespace, n="3"))
            await eventually(lambda: "3" in seen)
            await asyncio.sleep(0)
            assert seen == ["2", "3"]

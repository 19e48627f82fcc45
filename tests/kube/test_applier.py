from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostplane.kube import kinds
from hostplane.kube.applier import Applier, covers
from hostplane.kube.client import ApiError
from hostplane.kube.objects import Key, dig
from hostplane.kube.tasks import alongside
from tests.support.observing import writes
from tests.support.waiting import eventually


@asynccontextmanager
async def running(api):
    applier = Applier(api, [kinds.CONFIG_MAP])
    async with alongside(applier.run()):
        await applier.ready()
        yield applier


def config_map(name, namespace, **data):
    return kinds.CONFIG_MAP.new(name, namespace, data=data)


async def stored(api, namespace):
    return {Key.of(each).name: each.get("data") for each in await api.list_all(kinds.CONFIG_MAP, namespace)}


async def test_nothing_is_sent_for_what_is_unchanged_even_by_a_new_process(api, namespace):
    wanted = [kinds.SERVICE.new("a", namespace, spec={"ports": [{"port": 80}]})]
    async with running(api) as applier:
        await applier.sync(namespace, wanted)
        before = await writes(api, "services")
        await applier.sync(namespace, wanted)
    async with running(api) as applier:
        await applier.sync(namespace, wanted)
    assert await writes(api, "services") == before


async def test_a_value_that_the_server_respells_is_written_once(api, namespace):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "a", "namespace": namespace}}
    wanted = [quota | {"spec": {"hard": {"cpu": "1000m"}}}]
    async with running(api) as applier:
        for _ in range(3):
            await applier.sync(namespace, wanted)
    assert await writes(api, "resourcequotas") == 1


async def test_dropped_objects_and_fields_go_and_other_owners_keep_theirs(api, namespace):
    async with running(api) as applier:
        await applier.sync(namespace, [config_map("a", namespace, x="1", y="2"), config_map("b", namespace)])
        await applier.sync(f"{namespace}-1", [config_map("theirs", namespace, z="3")])
        marks = {
            key: applier.get(kinds.CONFIG_MAP, "b", namespace)["metadata"][key] for key in ("labels", "annotations")
        }
        await api.create(kinds.CONFIG_MAP.new("users-copy", namespace, metadata=marks))
        await eventually(lambda: applier.get(kinds.CONFIG_MAP, "users-copy", namespace))
        await applier.sync(namespace, [config_map("a", namespace, x="1")])
    assert await stored(api, namespace) == {"a": {"x": "1"}, "theirs": {"z": "3"}, "users-copy": None}


@pytest.mark.parametrize("change", [{"data": {"x": "edited"}}, {"metadata": {"labels": None}}, None])
async def test_drift_is_announced_and_undone(api, namespace, change):
    wanted = [config_map("a", namespace, x="1")]
    async with running(api) as applier:
        await applier.sync(namespace, wanted)
        drifted = []
        applier.on_drift = drifted.append
        await (
            api.patch(kinds.CONFIG_MAP, Key(namespace, "a"), change)
            if change
            else api.delete(kinds.CONFIG_MAP, "a", namespace)
        )
        await eventually(lambda: namespace in drifted)
        await applier.sync(namespace, wanted)
        assert dig(applier.get(kinds.CONFIG_MAP, "a", namespace), "data") == {"x": "1"}


async def test_one_refused_object_holds_up_no_other(api, namespace):
    async with running(api) as applier:
        with pytest.raises(ApiError, match="Not_A_Name"):
            await applier.sync(namespace, [config_map("Not_A_Name", namespace), config_map("good", namespace, x="1")])
    assert await stored(api, namespace) == {"good": {"x": "1"}}


scalars = st.integers() | st.booleans() | st.text(min_size=1)
trees = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3))


@given(st.dictionaries(st.text(), trees, max_size=4), st.dictionaries(st.text(), trees, max_size=4), scalars)
def test_added_defaults_are_covered_and_a_changed_value_is_not(wanted, defaults, value):
    assert covers(defaults | wanted, wanted)
    assert not covers(wanted, wanted | {"deep": {"field": [value, "which is missing"]}})

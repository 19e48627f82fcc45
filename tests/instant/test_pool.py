import asyncio

from hostplane.api.pool import POOL
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import Key, condition, is_deleting
from hostplane.operator.pools import SPARE
from hostplane.runtimes.runtime import id_of
from tests.support.observing import processes_under, restarted
from tests.support.waiting import eventually


async def test_spares_are_claimed_once_replaced_when_stale_and_go_with_their_pool(own_home):
    hostplane = own_home
    await hostplane("pool", "set", "--size", "2")
    assert await hostplane("list") == ""
    async with hostplane.client() as management:

        async def spares():
            namespaces = await management.list_all(kinds.NAMESPACE, labels=SPARE)
            ids = [id_of(Key.of(each).name) for each in namespaces if not is_deleting(each)]
            return {each: await hostplane.supervision.states(each) for each in ids}

        assert await management.list_all(kinds.SECRET, "default") == [], "nobody holds a spare's credentials"
        before = await spares()
        await hostplane.apply("unfit", "--no-wait", asleep=True, networking={"podCIDRs": ["10.1.0.0/16"]})
        scheduler = {"kube-scheduler": {"extraArgs": {"v": "1"}}}
        await asyncio.gather(hostplane("create", "same"), hostplane.apply("near", components=scheduler))
        same, near = await hostplane.group("same"), await hostplane.group("near")
        assert {same, near} == set(before)
        assert restarted(before[same], await hostplane.programs("same")) == set()
        assert restarted(before[near], await hostplane.programs("near")) == {"kube-scheduler"}
        assert "kube-system" in await hostplane("kubectl", "same", "--", "get", "namespaces")

        await hostplane("delete", "same", "near", "unfit", "--yes")
        await hostplane("pool", "set", "--size", "1")
        [refill] = await spares()
        assert refill not in before

        await management.patch(POOL, Key("", "default"), {"spec": {"template": {"versoin": "1.33"}}})
        refused = await waiting.until(
            management, POOL, "default", holds=lambda pool: condition(pool, "Ready")["reason"] == "InvalidSpec"
        )
        assert "versoin" in condition(refused, "Ready")["message"]
        await management.patch(POOL, Key("", "default"), {"spec": {"template": None}})
        await hostplane("pool", "set", "--size", "1", "--version", "1.33")
        [replacement] = await spares()
        assert replacement != refill
        assert (await hostplane("pool", "list")).split()[-3:] == ["default", "1", "1"]

        await management.delete(POOL, "default")
        await waiting.until_gone(management, POOL, "default")
        await eventually(lambda: [each.name for each in (hostplane.home / "clusters").iterdir()] == ["management"])
        assert processes_under(hostplane.home / "clusters" / replacement) == []

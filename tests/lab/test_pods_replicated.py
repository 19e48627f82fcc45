"""A highly available control plane, with a client writing while things happen to it."""

import asyncio
from dataclasses import replace

import pytest

from hostplane.api.cluster import HCP
from hostplane.components import etcd, plan
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.objects import condition, is_deleting, is_true
from hostplane.operator import records
from hostplane.runtimes.pods import names
from tests.lab import layout
from tests.lab.writer import writing
from tests.support.command import manifest
from tests.support.waiting import eventually


class Replicated:
    def __init__(self, lab, resource, config):
        self.lab, self.config = lab, config
        self.name, self.namespace = resource["metadata"]["name"], resource["status"]["namespace"]

    async def until(self, holds):
        await self.lab.until(HCP, self.name, "default", holds=holds)

    async def kill(self, pod):
        """Until its successor, and then the whole cluster, is ready."""
        kube = self.lab.kube
        before = await kube.get(kinds.POD, pod, self.namespace)
        await kube.delete(kinds.POD, pod, self.namespace, gracePeriodSeconds=1)
        await self.replaced(before)

    async def replaced(self, pod):
        async def whole():
            pods = await self.lab.kube.list_all(kinds.POD, self.namespace)
            ready = [each["metadata"]["uid"] for each in pods if is_true(each, "Ready") and not is_deleting(each)]
            return len(ready) == len(pods) == 10 and pod["metadata"]["uid"] not in ready

        await eventually(whole)
        await self.until(lambda resource: is_true(resource, "Ready"))

    async def ask(self, member, path, **body):
        record, site = await records.read(self.lab.kube, await self.lab.kube.get(HCP, self.name, "default"))
        address = (await self.lab.kube.get(kinds.POD, member, self.namespace))["status"]["podIP"]
        access = plan.make(record, site).etcd
        config = replace(access, server=f"https://{address}:2379", server_name=member)
        async with Client(config) as client:
            return await client.request("POST", path, body)

    async def voters(self):
        listed = (await self.ask("etcd-0", "/v3/cluster/member/list", linearizable=True))["members"]
        return {each["name"]: each["ID"] for each in listed if not each.get("isLearner")}

    async def claims(self):
        return {each["metadata"]["uid"] for each in await self.lab.kube.list_all(kinds.VOLUME_CLAIM, self.namespace)}


@pytest.fixture(scope="module")
async def cluster(lab, pods):
    await lab.import_control_plane("1.33")
    async with pods.cluster(availability="HighlyAvailable", version="1.33") as name:
        yield Replicated(lab, await pods.resource(name), await pods.config(name))


async def test_no_request_fails_in_an_upgrade_or_a_rotation_of_certificates(pods, cluster):
    upgraded = manifest(cluster.name, availability="HighlyAvailable", version="1.34")
    shown = await pods("diff", "-f-", stdin=upgraded)
    assert shown.endswith("restarts kube-apiserver, kube-controller-manager, kube-scheduler\n")
    async with writing(cluster.config) as writer:
        await pods("apply", "-f-", stdin=upgraded)
        await pods("rotate", cluster.name)
    assert writer.failures == []
    assert not await writer.lost()
    async with Client(cluster.config) as client:
        assert (await client.request("GET", "/version"))["gitVersion"].startswith(f"v{layout.VERSION}")


async def test_losing_any_one_pod_loses_no_write(lab, cluster):
    voters = await cluster.voters()
    leader = (await cluster.ask("etcd-0", "/v3/maintenance/status"))["leader"]
    every = [pod for pod in await lab.kube.list_all(kinds.POD, cluster.namespace) if not is_deleting(pod)]
    victims = {pod["metadata"]["labels"][names.COMPONENT]: pod["metadata"]["name"] for pod in every}
    victims[etcd.NAME] = next(name for name, member_id in voters.items() if member_id == leader)
    async with writing(cluster.config) as writer:
        for pod in victims.values():
            await cluster.kill(pod)
    assert not await writer.lost()
    assert await cluster.voters() == voters


async def wipe(lab, cluster, member):
    await lab.wipe_volume(f"data-{member}", cluster.namespace)
    await lab.kube.delete(kinds.POD, member, cluster.namespace, gracePeriodSeconds=1)


async def corrupt(lab, cluster, member):
    for log in (await lab.volume_folder(f"data-{member}", cluster.namespace)).glob("**/*.wal"):
        with log.open("r+b") as file:
            file.write(b"\x40" + bytes(7) + b"\xff" * 64)
    await lab.kube.delete(kinds.POD, member, cluster.namespace, gracePeriodSeconds=1)


async def delete_claim_and_then_the_operator(lab, cluster, member):
    await lab.kube.delete(kinds.VOLUME_CLAIM, f"data-{member}", cluster.namespace)
    await cluster.until(lambda resource: "to start" in condition(resource, "Ready")["message"])
    for operator in await lab.kube.list_all(kinds.POD, labels=f"{names.COMPONENT}=hostplane"):
        await lab.kube.delete(kinds.POD, operator["metadata"]["name"], operator["metadata"]["namespace"])


@pytest.mark.parametrize(
    ("member", "damage"), [("etcd-1", wipe), ("etcd-2", corrupt), ("etcd-0", delete_claim_and_then_the_operator)]
)
async def test_a_member_that_loses_its_data_comes_back_as_a_new_one_with_every_write(lab, cluster, member, damage):
    before = await cluster.voters()
    async with writing(cluster.config) as writer:
        pod = await lab.kube.get(kinds.POD, member, cluster.namespace)
        await damage(lab, cluster, member)
        await cluster.replaced(pod)
    assert not await writer.lost()
    after = await cluster.voters()
    assert set(after) == set(before)
    assert [name for name in before if after[name] != before[name]] == [member]

    async def holds_the_same():
        revision = (await cluster.ask(member, "/v3/maintenance/status"))["header"]["revision"]
        hashes = [(await cluster.ask(each, "/v3/maintenance/hashkv", revision=revision))["hash"] for each in after]
        return len(set(hashes)) == 1

    await eventually(holds_the_same)


async def test_a_bad_flag_costs_no_member_and_no_volume(pods, cluster):
    before = await cluster.voters(), await cluster.claims()
    spec = {"availability": "HighlyAvailable"}
    broken = manifest(cluster.name, **spec, components={"etcd": {"extraArgs": {"quota-backend-bytes": "plenty"}}})
    result = await pods.attempt("apply", "-f-", stdin=broken)
    assert result.status == 1
    assert "etcd exited with status" in result.err
    await pods.apply(cluster.name, **spec)
    assert (await cluster.voters(), await cluster.claims()) == before


async def test_no_empty_cluster_forms_when_all_data_is_lost(lab, cluster):
    await asyncio.gather(*(wipe(lab, cluster, f"etcd-{index}") for index in range(3)))
    await cluster.until(lambda resource: "etcd-0 and etcd-1 and etcd-2" in condition(resource, "Ready")["message"])
    for index in range(3):
        assert not list((await lab.volume_folder(f"data-etcd-{index}", cluster.namespace)).glob("**/*.wal"))

"""The simulator's own conveniences."""

from hostplane.azure.ids import ResourceId
from tests.arm import captured, estate
from tests.arm.simulator import Simulator
from tests.azure.support import IP, NSG, connect, public_ip


async def test_it_serves_from_a_thread_at_a_chosen_address():
    with Simulator(host="127.0.0.2").in_thread() as arm:
        estate.network(arm, dual_stack=True)
        [machine] = estate.scale_set(arm, 1)
        assert (machine.name, machine.ips) == ("pool000000", ["10.224.0.4", "fd00:224::4"])
        async with await connect(arm) as client:
            assert (await client.get(ResourceId.parse(machine.nic_id)))["properties"]["virtualMachine"][
                "id"
            ] == machine.id


async def test_a_seeded_edit_moves_the_etag_and_is_not_logged(arm):
    before = arm.get(NSG)
    arm.seed(before | {"tags": {"owner": "user"}})
    assert arm.get(NSG)["etag"] != before["etag"]
    assert not arm.log


async def test_a_snapshot_leaves_out_what_the_server_added(arm, client):
    await client.put(IP, public_ip(publicIPAddressVersion="IPv4"))
    wanted = public_ip(publicIPAddressVersion="IPv4", ipAddress="203.0.113.1") | {"id": str(IP), "name": "ip"}
    assert captured.snapshot(arm)["publicIPAddresses"] == [wanted]

from hostplane.kube import kinds
from hostplane.kube.applier import OWNER, Applier
from hostplane.kube.tasks import alongside


async def test_what_only_inherited_the_owners_label_is_not_pruned(api):
    """Kubernetes copies a Service's labels to its EndpointSlices. Pruning those would take cluster DNS down."""
    inherited = {"labels": {OWNER: "heir"}}
    await api.create(kinds.ENDPOINT_SLICE.new("inherited", "default", metadata=inherited, addressType="IPv4"))
    applier = Applier(api, [kinds.ENDPOINT_SLICE], only="heir")
    async with alongside(applier.run()):
        await applier.sync("heir", [kinds.ENDPOINT_SLICE.new("applied", "default", addressType="IPv4")])
        await applier.sync("heir", [])
    left = await api.list_all(kinds.ENDPOINT_SLICE, "default", labels=f"{OWNER}=heir")
    assert [each["metadata"]["name"] for each in left] == ["inherited"]

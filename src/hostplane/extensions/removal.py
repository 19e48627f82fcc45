"""Uninstalling, from the record alone. Any step may be the one at which an operator was killed."""

from hostplane.extensions import helm_yaml, marks, revisions, sweeping
from hostplane.extensions.marks import Ref
from hostplane.extensions.records import Record
from hostplane.extensions.target import Target
from hostplane.extensions.upgrading import HOOK_SECONDS, RUN_SECONDS
from hostplane.extensions.world import Installation, World
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key
from hostplane.programs import helm


async def advance(world: World, installation: Installation, target: Target) -> str:
    """What it now waits for, or nothing once all is gone."""
    release, record = installation.release, world.records.load(installation.name)
    for search in world.searches(installation, target, record):
        if user := await search.find():
            return f"{user} still needs the extension: delete it, and any others of its kind"
    if record.inventory:  # from here on, care finds nothing to put back
        await world.records.save(installation.name, Record(spared=record.spared).leaving(record.inventory))
    namespace = Ref.of(kinds.NAMESPACE.new(release.namespace))
    everything = record.inventory | {namespace}
    doomed, kept = await sweeping.sort_out(target, release, everything, record.spared)
    if namespace not in {*kept, *map(Ref.of, doomed)} and (live := await target.find(namespace)) and release.owns(live):
        # It holds something that is kept. A pass that came after the record had gone would not know.
        keep = {"metadata": {"annotations": {f"{marks.GARDENER}keep-object": "true"}}}
        await target.client.patch(kinds.NAMESPACE, Key.of(live), keep)

    # The chart's objects of its own kinds go while their controller still runs.
    own_groups = {ref.name.partition(".")[2] for ref in record.inventory if ref.is_crd}
    left = await sweeping.sweep(target, [live for live in doomed if Ref.of(live).group in own_groups])
    if not left and await _end_release(installation, target, _contents(doomed)):
        doomed, _ = await sweeping.sort_out(target, release, everything, record.spared)  # with the hooks that ran
    left = left or await sweeping.sweep(target, _contents(doomed))
    left = left or await sweeping.sweep(target, list(filter(sweeping.is_container, doomed)))
    return f"{Ref.of(left[0])} is still being deleted" if left else ""


async def _end_release(installation: Installation, target: Target, doomed: list[Object]) -> bool:
    """Whether Helm was run, which is needed only for hooks."""
    client, release = target.client, installation.release
    revision = await revisions.settle(client, release)
    if revision and revision.may_have_delete_hooks:
        stubs = [(await target.kind(ref)).new(ref.name, ref.namespace) for ref in map(Ref.of, doomed)]
        await revision.rewrite(client, helm_yaml.dump(stubs).decode())
        command = "uninstall", release.name, f"--namespace={release.namespace}", f"--timeout={HOOK_SECONDS}s"
        await helm.run(*command, kubeconfig=client.config.kubeconfig("target"), timeout=RUN_SECONDS)
        return True
    if revision:
        await client.delete(kinds.SECRET, revision.key.name, release.namespace)
    return False


def _contents(objects: list[Object]) -> list[Object]:
    return [live for live in objects if not sweeping.is_container(live)]

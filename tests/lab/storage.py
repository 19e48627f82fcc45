"""The provisioner of the lab's default StorageClass: a folder for each claim, deleted with it.

It is a process of its own, so that it works on while a test blocks.
"""

import asyncio
import shutil
import sys
from pathlib import Path

from hostplane.kube import config, kinds
from hostplane.kube.client import Client, KubeError
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind
from hostplane.kube.objects import dig, is_deleting
from hostplane.kube.tasks import alongside
from tests.lab import layout

NAME = "lab"
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
_PROVISIONER = "lab.invalid/folders"

DEFAULT_CLASS = STORAGE_CLASS.new(
    NAME, metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}, provisioner=_PROVISIONER
)


def folder_of(volume_name):
    return layout.folder() / "volumes" / volume_name


def _volume_for(claim, node_name):
    name = f"pvc-{claim['metadata']['uid']}"
    on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node_name]}]}
    spec = {
        "storageClassName": NAME,
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "persistentVolumeReclaimPolicy": "Delete",
        "local": {"path": str(folder_of(name))},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
    }
    return VOLUME.new(name, metadata={"annotations": {"pv.kubernetes.io/provisioned-by": _PROVISIONER}}, spec=spec)


async def _reconcile(kube, claims, volumes, node_name):
    for claim in list(claims.values()):
        if claim["spec"].get("storageClassName") != NAME or claim["spec"].get("volumeName") or is_deleting(claim):
            continue
        volume = _volume_for(claim, node_name)
        if not volumes.get(volume["metadata"]["name"]):
            folder = folder_of(volume["metadata"]["name"])
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o777)
            volumes.remember(await kube.apply(volume))
    for volume in list(volumes.values()):
        spec, name = volume["spec"], volume["metadata"]["name"]
        ours = spec.get("storageClassName") == NAME and spec["persistentVolumeReclaimPolicy"] == "Delete"
        if ours and dig(volume, "status", "phase") == "Released":
            shutil.rmtree(folder_of(name), ignore_errors=True)
            await kube.delete(VOLUME, name)


async def provision(kubeconfig, node_name):
    async with Client(config.load(Path(kubeconfig))) as kube:
        claims, volumes = Informer(kube, kinds.VOLUME_CLAIM), Informer(kube, VOLUME)
        changed = asyncio.Event()
        for informer in (claims, volumes):
            informer.on_touch(lambda _: changed.set())
        async with alongside(claims.run(), volumes.run()):
            while await changed.wait():
                changed.clear()
                try:
                    await _reconcile(kube, claims, volumes, node_name)
                except KubeError as error:
                    print(error, file=sys.stderr)
                    asyncio.get_running_loop().call_later(0.5, changed.set)


if __name__ == "__main__":
    asyncio.run(provision(*sys.argv[1:]))

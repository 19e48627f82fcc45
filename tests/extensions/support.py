"""Charts made on the spot, and extensions registered through the API."""

import secrets
from base64 import b64encode
from pathlib import Path

from hostplane import documents
from hostplane.api.extension_charts import DEPLOYMENT
from hostplane.api.extensions import INSTALLATION, REGISTRATION
from hostplane.extensions import archive
from hostplane.kube import kinds
from hostplane.kube.objects import condition, dig
from tests.support.waiting import eventually

SAMPLE = Path(__file__).parent / "charts/sample"


def chart(*templates, files=None):
    """A tarball. Each template is an object, or text."""
    texts = (each if isinstance(each, str) else documents.dump(each) for each in templates)
    contents = {f"templates/{index}.yaml": text for index, text in enumerate(texts)} | (files or {})
    contents["Chart.yaml"] = "{apiVersion: v2, name: chart, version: 1.0.0}"
    return archive.write({path: text.encode() for path, text in contents.items()})


def config_map(name, namespace="", *, notes=None, **data):
    """`notes` are annotations under resources.gardener.cloud."""
    return kinds.CONFIG_MAP.new(name, namespace, metadata=noted(notes or {}), data=data)


def noted(notes):
    return {"annotations": {f"resources.gardener.cloud/{key}": value for key, value in notes.items()}}


def workload(name, container=None, *, metadata=None, replicas=1, **pod):
    labels = {"app": name}
    containers = [{"name": "main", "image": "none.invalid/none"} | (container or {})]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers, **pod}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return kinds.DEPLOYMENT.new(name, metadata=metadata, spec=spec)


def definition(kind, group):
    """A CRD, and the Kind that it defines."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return kinds.CRD.new(f"{kind.lower()}s.{group}", spec=spec), kinds.Kind(f"{group}/v1", kind, f"{kind.lower()}s")


class Extension:
    def __init__(self, client, name=None):
        self.client, self.name = client, name or f"x-{secrets.token_hex(3)}"
        self.namespace = f"extension-{self.name}"
        self._version = 0

    async def deploy(self, tarball=None, values=None, *, helm=None, **fields):
        source = helm or {"rawChart": b64encode(tarball).decode()}
        stored = await self.client.apply(DEPLOYMENT.new(self.name, helm=source | {"values": values or {}}, **fields))
        self._version = int(stored["metadata"]["resourceVersion"])

    async def register(self, resources=(), policy="Always", **placement):
        deployment = {"policy": policy, "deploymentRefs": [{"name": self.name}], **placement}
        await self.client.apply(REGISTRATION.new(self.name, spec={"resources": resources, "deployment": deployment}))

    async def install(self, *templates, values=None):
        await self.deploy(chart(*templates), values)
        await self.register()
        return await self.reaches("Installed", "InstallationSuccessful")

    async def installation(self, cluster_id=""):
        return await self.client.find(INSTALLATION, f"{self.name}.{cluster_id}".rstrip("."))

    async def reaches(self, type_, reason, saying="", *, cluster_id="", settled=True):
        """The installation, once it has that condition for the chart that was last deployed."""

        async def check():
            live = await self.installation(cluster_id)
            assert live
            found = condition(live, type_)
            assert found.get("reason") == reason, live.get("status")
            assert saying in found["message"], found
            assert int(dig(live, "spec", "deploymentRef", "resourceVersion", default=0)) >= self._version
            assert not settled or live["status"].get("observedGeneration") == live["metadata"]["generation"]
            return live

        return await eventually(check)

    async def data(self, name, client=None):
        """Of a ConfigMap in its namespace, or None."""
        found = await (client or self.client).find(kinds.CONFIG_MAP, name, self.namespace)
        return found and found.get("data", {})

    async def revision(self, client=None):
        """How often Helm has installed or upgraded it."""
        stored = await (client or self.client).list_all(kinds.SECRET, self.namespace, labels="owner=helm")
        return max((int(each["metadata"]["labels"]["version"]) for each in stored), default=0)

    async def unregister(self):
        await self.client.delete(REGISTRATION, self.name)
        await self.client.delete(DEPLOYMENT, self.name)

    async def gone(self):
        async def check():
            return not (await self.client.find(REGISTRATION, self.name) or await self.installation())

        await eventually(check)


async def becomes(read, expected):
    async def check():
        assert await read() == expected
        return True

    await eventually(check)

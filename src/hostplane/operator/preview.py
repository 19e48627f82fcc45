"""What a spec would become, worked out by the operator's own code without changing anything."""

from dataclasses import dataclass, replace

from hostplane.api.cluster import Spec, references
from hostplane.components import plan
from hostplane.components.component import API_SERVER
from hostplane.components.record import input_name
from hostplane.components.site import Site
from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, encode_secret
from hostplane.operator import admission, inputs, records
from hostplane.runtimes.pods import exposure, manifests
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import NAMESPACE_PREFIX, Hosted

_PLACEHOLDER_ID = "example"


@dataclass(frozen=True)
class Picture:
    objects: dict[str, Object]
    """By a title that says where each one is. Secrets still hold their values."""
    revisions: dict[str, str]
    """For each component, a value that changes exactly when it restarts."""


NOTHING = Picture({}, {})


def offline(spec: Spec, settings: Settings) -> list[Object]:
    """The pod runtime's objects for a new cluster. Secrets list their keys, with empty values."""
    cluster = _new(spec, {input_name(*each): inputs.Placeholders() for each in references(spec)})
    site = exposure.site(cluster, settings, {}, None)
    workloads = plan.make(cluster.record, site).workloads
    # Keys are made afresh for every cluster, so they are left out of the fingerprints too.
    keyless = [replace(each, files=dict.fromkeys(each.files, "")) for each in workloads]
    objects = manifests.manifests(cluster, site, keyless, settings, exposure.tls_route("v1"))
    blank = [obj | {"data": dict.fromkeys(obj["data"], "")} if obj["kind"] == "Secret" else obj for obj in objects]
    return [cluster.namespace, *manifests.priority_classes(), *blank]


async def compare(
    client: Client, key: Key, live: Object | None, spec: Spec, given: dict[str, Object], *, as_pods: bool
) -> tuple[Picture, Picture]:
    """The cluster now, and with `spec` and the Secrets and ConfigMaps that are `given` beside it."""
    copies: inputs.Copies = {}
    for kind, name in references(spec):
        source = given.get(input_name(kind, name)) or await client.find(kind, name, key.namespace)
        copies[input_name(kind, name)] = inputs.contents(source) if source else inputs.Placeholders()
    if live is None or not dig(live, "status", "version"):
        cluster = _new(spec, copies)
        return NOTHING, _picture(cluster, exposure.site(cluster, Settings(), {}, None), Settings() if as_pods else None)
    held, site = await records.read(client, live)
    namespace = kinds.NAMESPACE.new(live["status"]["namespace"])
    record = admission.accept(held, spec, held.infra_id)
    record.inputs = {title: copy or held.inputs.get(title, copy) for title, copy in copies.items()}
    before, after = Hosted(namespace, held), Hosted(namespace, record)
    if not site.private_ports:
        return _picture(before, site, None), _picture(
            after, replace(site, ports={**plan.ports_of(spec), **site.ports}), None
        )
    settings = Settings(image=site.own_image, registry=site.registry, etcd_version=site.etcd_version)
    service = await client.find(kinds.SERVICE, API_SERVER, before.namespace_name) or {}
    next_site = exposure.site(after, settings, service, site.pods.host if site.pods else None)
    return _picture(before, site, settings), _picture(after, next_site, settings)


def _new(spec: Spec, copies: inputs.Copies) -> Hosted:
    record = admission.accept(None, spec, _PLACEHOLDER_ID)
    record.inputs = copies
    return Hosted(kinds.NAMESPACE.new(NAMESPACE_PREFIX + _PLACEHOLDER_ID), record)


def _picture(cluster: Hosted, site: Site, settings: Settings | None) -> Picture:
    """With `settings` it runs as pods."""
    planned = plan.make(cluster.record, site)
    objects = {f"{obj['kind']} {Key.of(obj)} in the cluster": obj for obj in planned.objects}
    if settings is None:
        for each in planned.workloads:
            described = {"version": each.version, "arguments": each.command_line(), "env": dict(each.env)}
            objects[f"Process {each.name}"] = described
            objects[f"Files of {each.name}"] = kinds.SECRET.new(each.name, data=encode_secret(each.all_files()))
        return Picture(objects, {each.name: each.fingerprint() for each in planned.workloads})
    hosting = manifests.manifests(cluster, site, planned.workloads, settings, exposure.tls_route("v1"))
    objects |= {f"{obj['kind']} {obj['metadata']['name']}": obj for obj in hosting}
    templates = {obj["metadata"]["name"]: template for obj in hosting if (template := dig(obj, "spec", "template"))}
    return Picture(objects, {name: digest(template) for name, template in templates.items()})

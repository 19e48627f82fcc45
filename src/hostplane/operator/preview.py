"""What a spec would become, worked out by the operator's own code without changing anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hostplane.api import model
from hostplane.api.cluster import Spec, references
from hostplane.components import plan
from hostplane.components.component import API_SERVER
from hostplane.components.record import Record, input_name
from hostplane.components.site import Site
from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, encode_secret
from hostplane.operator import admission, inputs, records
from hostplane.runtimes.pods import exposure, gateway, manifests
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import NAMESPACE_PREFIX, Hosted


@dataclass(frozen=True)
class Picture:
    objects: dict[str, Object]
    """By a title that says where each one is. Secrets still hold their values."""
    revisions: dict[str, str]
    """For each component that runs, a value that changes exactly when it restarts."""
    rotates: Sequence[str] = ()
    """What a rotation replaces. Its steps are not pictured."""


NOTHING = Picture({}, {})


def offline(specs: Mapping[Key, Spec], settings: Settings) -> list[Object]:
    """The pod runtime's objects for new clusters. Secrets list their keys, with empty values."""
    objects = manifests.priority_classes()
    for key, spec in specs.items():
        cluster = _new(key, spec, {input_name(*each): inputs.Placeholders() for each in references(spec)})
        site = exposure.site(cluster, settings, {}, None)
        # Keys are made afresh for every cluster, so they are left out of the fingerprints too.
        keyless = [
            replace(each, files=dict.fromkeys(each.files, "")) for each in plan.make(cluster.record, site).workloads
        ]
        hosting = manifests.manifests(cluster, site, keyless, settings, gateway.KINDS[0])
        objects += [cluster.namespace, *map(_emptied, hosting)]
    return objects


def _emptied(obj: Object) -> Object:
    if obj["kind"] != kinds.SECRET.name:
        return obj
    blank = "{}" if obj.get("type") == manifests.PULL_SECRET_TYPE else ""  # an API server insists on JSON there
    return obj | {"data": encode_secret(dict.fromkeys(obj["data"], blank))}


async def copies_for(client: Client | None, key: Key, spec: Spec, given: Mapping[str, Object]) -> inputs.Copies:
    """The Secrets and ConfigMaps that the spec names: those `given` beside it, or else the management cluster's."""
    copies: inputs.Copies = {}
    for kind, name in references(spec):
        source = given.get(input_name(kind, name)) or (await client.find(kind, name, key.namespace) if client else None)
        copies[input_name(kind, name)] = inputs.contents(_textual(source)) if source else inputs.Placeholders()
    return copies


def _textual(source: Object) -> Object:
    """With no management cluster yet, no API server has judged the file."""
    title, fields = f"the {source['kind']} {Key.of(source)}", ("data", "stringData")
    return source | {each: model.read(source.get(each) or {}, dict[str, str], f"{title}: {each}") for each in fields}


def created(key: Key, spec: Spec, copies: inputs.Copies, version: str, *, as_pods: bool) -> Picture:
    cluster = _new(key, spec, copies, (version,))
    return _picture(cluster, exposure.site(cluster, Settings(), {}, None), Settings() if as_pods else None)


async def compare(
    client: Client, live: Object, spec: Spec, copies: inputs.Copies, version: str
) -> tuple[Picture, Picture]:
    """A cluster that has started: as it is now, and with `spec`, for which the runtime would pick `version`."""
    held, site = await records.read(client, live)
    now = Hosted(kinds.NAMESPACE.new(live["status"]["namespace"]), held)
    settings = Settings(image=site.own_image, registry=site.registry, etcd_version=site.etcd_version)
    before = _picture(now, site, settings if site.private_ports else None)  # first, so that both share any new key
    if spec.paused:
        return before, before
    record = admission.accept(held, spec, held.infra_id, (version,))
    if record.upgrade:  # show where it ends
        record.version, record.upgrade = record.upgrade.target, None
    record.inputs = {title: copy or held.inputs.get(title, copy) for title, copy in copies.items()}
    plan.check(record)
    then = replace(now, record=record)
    if not site.private_ports:
        return before, _picture(then, replace(site, ports={**plan.ports_of(spec), **site.ports}), None)
    service = await client.find(kinds.SERVICE, API_SERVER, now.namespace_name) or {}
    next_site = exposure.site(then, settings, service, site.pods.host if site.pods else None)
    return before, _picture(then, next_site, settings)


def _new(key: Key, spec: Spec, copies: inputs.Copies, preferred: tuple[str, ...] = ()) -> Hosted:
    """A real cluster's id is generated. This one's only has to differ from others in the same file."""
    stand_in = f"{key.name[:40]}-{digest(key)[:6]}"
    record = admission.accept(None, spec, stand_in, preferred)
    record.inputs = copies
    return Hosted(kinds.NAMESPACE.new(NAMESPACE_PREFIX + stand_in), record)


def _picture(cluster: Hosted, site: Site, settings: Settings | None) -> Picture:
    """With `settings` it runs as pods."""
    planned = plan.make(cluster.record, site)
    asleep, rotates = cluster.record.spec.asleep, _rotates(cluster.record)
    objects = {f"{obj['kind']} {Key.of(obj)} in the cluster": obj for obj in planned.objects}
    if planned.admin:
        objects["Kubeconfig"] = {"server": planned.admin.server}
    if settings is None:
        for each in planned.workloads:
            described = {"version": each.version, "arguments": each.command_line(), "env": dict(each.env)}
            objects[f"Process {each.name}"] = described
            objects[f"Files of {each.name}"] = kinds.SECRET.new(each.name, data=encode_secret(each.all_files()))
        return Picture(objects, {each.name: each.fingerprint() for each in planned.workloads if not asleep}, rotates)
    workloads = [replace(each, stopped=asleep) for each in planned.workloads]
    hosting = manifests.manifests(cluster, site, workloads, settings, gateway.KINDS[0])
    objects |= {f"{obj['kind']} {obj['metadata']['name']}": obj for obj in hosting}
    templates = {obj["metadata"]["name"]: template for obj in hosting if (template := dig(obj, "spec", "template"))}
    return Picture(objects, {name: digest(template) for name, template in templates.items() if not asleep}, rotates)


def _rotates(record: Record) -> list[str]:
    asked = {"certificates": record.spec.rotation.certificates, "authorities": record.spec.rotation.authorities}
    return [what for what, token in asked.items() if token not in ("", record.rotated.get(what))]

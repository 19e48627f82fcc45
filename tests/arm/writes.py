"""The rules that every write obeys. A write is checked in full before anything changes."""

import re

from tests.arm import compute, links, network
from tests.arm.model import (
    Refusal,
    children,
    clone,
    group_of,
    in_scale_set,
    kind_of,
    merge,
    name_of,
    name_parts,
    require,
    require_unique,
    type_of,
)
from tests.arm.store import claims_of

RULES = network.RULES | compute.RULES
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,78}[A-Za-z0-9_])?")
_IN_USE = {
    "backendaddresspools": "LoadBalancerInUseByVirtualMachineScaleSet",
    "networkinterfaces": "NicInUse",
    "networksecuritygroups": "InUseNetworkSecurityGroupCannotBeDeleted",
    "publicipaddresses": "PublicIPAddressCannotBeDeleted",
    "routetables": "InUseRouteTableCannotBeDeleted",
    "subnets": "InUseSubnetCannotBeDeleted",
}


def check_conditions(record, exists, headers):
    etag = headers.get("If-Match")
    if etag and not (exists and etag in ("*", record.etag)):
        raise Refusal(412, "PreconditionFailed", "Precondition failed.", detail="PreconditionFailedEtagMismatch")
    if exists and headers.get("If-None-Match") == "*":
        raise Refusal(412, "PreconditionFailed", "The resource already exists.")


def check_idle(record):
    if record and record.busy:
        message = f"Another operation on {record.id} is in progress."
        if "/microsoft.compute/" in record.id.lower():
            raise Refusal(409, "AnotherOperationInProgress", message)
        raise Refusal(429, "RetryableError", message, detail="RetryableErrorDueToAnotherOperation")


def put(store, id, body):
    old = store.record(id)
    try:
        document, custom_data = _checked(store, old.id if old else id, body, old)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Refusal(400, "InvalidRequestFormat", f"Cannot parse the request: {error!r}") from error
    if old:
        _detach_nics(store, old.parts.keys() - {part["id"].lower() for part in (document, *children(document))})
    record = store.save(document)
    record.custom_data = record.custom_data or custom_data
    if kind_of(id) == "virtualmachines":
        (compute.update_instance_nics if in_scale_set(id) else compute.create_disks)(store, document)
    return record


def _checked(store, id, body, old):
    type = type_of(id).lower()
    custom_data = compute.take_custom_data(body)
    if old and custom_data not in (None, old.custom_data):
        raise Refusal(409, "PropertyChangeNotAllowed", "Changing property 'customData' is not allowed.")
    document = merge({}, body)
    if old and type.startswith("microsoft.compute/"):  # Compute keeps what an update leaves out
        (document.get("properties") or {}).pop("instanceView", None)
        document = merge(clone(old.document), document) | {
            key: body[key] for key in ("tags",) if body.get(key) is not None
        }
    document["name"] = old.document["name"] if old else name_of(id)
    name_parts(id, document)
    links.drop_computed(document)
    _check_envelope(document, old)
    parts = {part["id"].lower() for part in (document, *children(document))}
    _check_links(store, document, parts, old)
    if old:
        _check_unused(store, old, old.parts.keys() - parts)
    RULES[type](store, document, old)
    for claim in claims_of(document):
        holder = store.claims.get(claim, id.lower())
        require(holder == id.lower(), claim[0], f"{claim[-1]} is already used by {holder}.")
    return document, custom_data


def _check_envelope(document, old):
    require(document.get("location"), "LocationRequired", "The location property is required for this definition.")
    document["location"] = document["location"].replace(" ", "").lower()
    if old and old.document.get("location", document["location"]) != document["location"]:
        raise Refusal(409, "InvalidResourceLocation", f"{old.id} already exists in another location.")
    for part in (document, *children(document)):
        require(_NAME.fullmatch(part["name"]), "InvalidResourceName", f"Resource name {part['name']} is invalid.")
    require_unique((child["id"].lower() for child in children(document)), "DuplicateResourceName", "child")
    tags = document.get("tags") or {}
    require(len(tags) <= 50, "TooManyTags", "A resource has at most 50 tags.")
    require_unique(map(str.lower, tags), "DuplicateTagName", "tag")
    for key, value in tags.items():
        require(not set(key) & set("<>%&\\?/"), "InvalidTagNameCharacters", f"The tag name {key} is invalid.")
        require(len(value) <= 256, "InvalidTagValueLength", f"The value of the tag {key} is too long.")


def _check_links(store, document, parts, old):
    inside = document["id"].lower() + "/"
    for link in links.links_of(document):
        missing = f"Resource {link.target} referenced by resource {link.holder} was not found."
        require(kind_of(link.target) == links.TARGETS[link.field], "InvalidResourceReference", missing)
        if link.target in parts or (old and link in old.links and not link.target.startswith(inside)):
            continue
        target = store.owner(link.target)
        own_balancer_only = kind_of(document["id"]) == "loadbalancers" and "/loadbalancers/" in link.target
        require(target and target is not old and not own_balancer_only, "InvalidResourceReference", missing)
        ready = target.state == "Succeeded" or "/microsoft.compute/" in link.target
        require(ready, "ReferencedResourceNotProvisioned", f"{link.target} is in {target.state} state.")


def _outside_links(store, record, targets):
    return [link for target in targets for link in store.holders.get(target, ()) if link not in record.links]


def _check_unused(store, record, targets):
    for link in _outside_links(store, record, targets):
        kind = kind_of(link.target)
        detachable = kind == "backendaddresspools" and not in_scale_set(link.holder)
        if not detachable and not link.holder.lower().startswith(record.id.lower() + "/"):
            message = f"{link.target} is in use by {link.holder} and cannot be deleted."
            raise Refusal(400 if kind in _IN_USE else 409, _IN_USE.get(kind, "OperationNotAllowed"), message)


def _detach_nics(store, targets):
    pools = {target for target in targets if kind_of(target) == "backendaddresspools"}
    holders = {link.holder for pool in pools for link in store.holders.get(pool, ())}
    for nic in {store.owner(holder).id for holder in holders if kind_of(holder) == "ipconfigurations"}:
        document = clone(store.record(nic).document)
        links.drop_links_to(document, pools)
        store.save(document)


def check_delete(store, record):
    if not in_scale_set(record.id) or kind_of(record.id) != "virtualmachines":
        _check_unused(store, record, record.parts)


def remove(store, record):
    """Remove a resource and whatever goes with it. Returns every record removed."""
    _detach_nics(store, record.parts)
    dependants = store.instances(record.id) + store.instance_nics(record.id)
    if kind_of(record.id) == "virtualmachines":
        dependants += filter(None, map(store.record, compute.deleted_with(store, record.document)))
    store.drop(record)
    return [record, *(gone for dependant in dependants for gone in remove(store, dependant))]


def seed(store, document):
    """Store a document unchecked. A subnet goes into its virtual network, which is made if need be."""
    document = clone(document)
    id = document["id"]
    if kind_of(id) == "subnets":
        network_id = id.rsplit("/", 2)[0]
        parent = clone(store.part(network_id) or {"id": network_id, "properties": {"subnets": []}})
        others = [subnet for subnet in parent["properties"]["subnets"] if subnet["id"].lower() != id.lower()]
        parent["properties"]["subnets"] = [*others, {"name": name_of(id)} | document]
        return seed(store, parent)
    name_parts(id, document)
    links.drop_computed(document)
    record = store.save(document)
    record.announced = True
    store.groups.add(group_of(id).lower())
    return record

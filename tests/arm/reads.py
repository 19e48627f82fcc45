"""GET of a resource, a child or a collection."""

import re

from tests.arm.model import CHILDREN, Refusal, children, in_scale_set, items, kind_of, linked, parent_of, require

_MEMBERS_OF = re.compile(r"'?virtualMachineScaleSet/id'? eq '(.+)'", re.IGNORECASE)


def not_found(store, id):
    inside_something = id.count("/") > 8 and store.record(parent_of(id))
    return Refusal(404, "NotFound" if inside_something else "ResourceNotFound", f"Resource {id} was not found.")


def wants_instance_view(query):
    return "instanceview" in query.get("$expand", "").lower() or query.get("statusOnly") == "true"


def get(store, id, query):
    if not (record := store.owner(id)):
        raise not_found(store, id)
    document = store.render(record, wants_instance_view(query))
    return next(part for part in (document, *children(document)) if part["id"].lower() == id.lower())


def child_field(parent_id, kind):
    return next((field for field in CHILDREN.get(kind_of(parent_id), ()) if field.lower() == kind.lower()), None)


def in_group(store, path, query):
    """The records of a collection, or its documents if they are children."""
    parent_id, _, kind = path.lower().rpartition("/")
    if path.count("/") == 7:
        return _filtered(list(store.collections.get(path.lower(), {}).values()), kind, query)
    if not (parent := store.record(parent_id)):
        raise not_found(store, parent_id)
    if field := child_field(parent_id, kind):
        return items(store.render(parent), field)
    require(in_scale_set(parent_id), "InvalidResourceType", f"{path} is not a collection.")
    flexible = parent.document["properties"].get("orchestrationMode") == "Flexible"
    require(not flexible, "OperationNotAllowed", "This is not allowed on a scale set with flexible orchestration.")
    if kind == "networkinterfaces" and kind_of(parent_id) == "virtualmachinescalesets":
        return [nic for instance in store.instances(parent_id) for nic in store.instance_nics(instance.id)]
    return list(store.collections.get(path.lower(), {}).values())


def in_subscription(store, subscription, type, query):
    prefix = f"/subscriptions/{subscription}/".lower()
    paths = [f"{group}/providers/{type}".lower() for group in sorted(store.groups) if group.startswith(prefix)]
    records = [record for path in paths for record in store.collections.get(path, {}).values()]
    return _filtered(records, type.rpartition("/")[2].lower(), query)


def _filtered(records, kind, query):
    if kind != "virtualmachines":
        return records
    if "$filter" not in query:
        require("$expand" not in query, "BadRequest", "$expand can only be given with a valid $filter.")
        return records
    match = _MEMBERS_OF.fullmatch(query["$filter"])
    require(match, "BadRequest", "The only filter is 'virtualMachineScaleSet/id' eq 'ID'.")
    return [record for record in records if linked(record.document, "virtualMachineScaleSet") == match[1].lower()]

"""The shape of ARM's ids, documents and refusals."""

import msgspec

# For each kind, the lists among its properties that hold child resources.
CHILDREN = {
    "loadbalancers": (
        "frontendIPConfigurations",
        "backendAddressPools",
        "probes",
        "loadBalancingRules",
        "outboundRules",
        "inboundNatRules",
    ),
    "networkinterfaces": ("ipConfigurations",),
    "networksecuritygroups": ("securityRules",),
    "routetables": ("routes",),
    "virtualnetworks": ("subnets",),
}


class Refusal(Exception):
    def __init__(self, status, code, message, *, detail=None, retry_after=None):
        super().__init__(f"{code}: {message}")
        self.status = status
        self.body = {"error": {"code": code, "message": message, "details": []}}
        if detail:
            self.body["error"]["details"].append({"code": detail, "message": message})
        self.headers = {} if retry_after is None else {"Retry-After": str(retry_after)}


def require(condition, code, message):
    if not condition:
        raise Refusal(400, code, message)


def require_unique(values, code, what):
    seen = set()
    for value in values:
        require(value not in seen, code, f"More than one {what}: {value}.")
        seen.add(value)


def clone(document):
    return msgspec.json.decode(msgspec.json.encode(document))


def kind_of(id):
    return id.rsplit("/", 2)[-2].lower()


def name_of(id):
    return id.rpartition("/")[2]


def parent_of(id):
    return id.rsplit("/", 2)[0]


def type_of(id):
    """Such as Microsoft.Network/loadBalancers/probes, for a resource or a collection."""
    parts = id.split("/")
    return "/".join([parts[6], *parts[7::2]])


def group_of(id):
    return "/".join(id.split("/")[:5])


def in_scale_set(id):
    return "/virtualmachinescalesets/" in id.lower()


def dig(document, *keys):
    for key in keys:
        document = (document or {}).get(key)
    return document


def linked(part, field):
    """The lower-case id that a property links to, or None."""
    return (dig(part, "properties", field, "id") or "").lower() or None


def items(document, field):
    return dig(document, "properties", field) or []


def children(document):
    return [child for field in CHILDREN.get(kind_of(document["id"]), ()) for child in items(document, field)]


def merge(old, new):
    """JSON merge patch."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    merged = old | {key: merge(old.get(key), value) for key, value in new.items()}
    return {key: value for key, value in merged.items() if value is not None}


def name_parts(id, document):
    """Give a document and its children the ids and names that ARM would."""
    document["id"] = id
    document.setdefault("name", name_of(id))
    document.setdefault("properties", {})
    for field in CHILDREN.get(kind_of(id), ()):
        for child in items(document, field):
            require(child.get("name"), "InvalidRequestFormat", f"An item of {field} has no name.")
            child["id"] = f"{id}/{field}/{child['name']}"
            child.setdefault("properties", {})

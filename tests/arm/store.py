"""What the simulator holds, indexed so that no request walks every resource. It checks nothing."""

import uuid
from collections import defaultdict
from dataclasses import dataclass, field

from tests.arm import links
from tests.arm.model import children, clone, in_scale_set, kind_of, name_of, parent_of, type_of

_ETAG_FOLLOWS_LINKS = ("loadbalancers", "publicipaddresses", "networkinterfaces")


@dataclass
class Record:
    document: dict
    state: str = "Succeeded"
    etag: str = ""
    busy: bool = False
    custom_data: bytes | None = None
    announced: bool = False  # whether the hooks have heard of this VM
    parts: dict = field(default_factory=dict)  # the document and its children, by lower-case id
    links: set = field(default_factory=set)
    claims: set = field(default_factory=set)

    @property
    def id(self):
        return self.document["id"]

    def touch(self):
        self.etag = f'W/"{uuid.uuid4()}"'


class Store:
    def __init__(self):
        self.records = {}
        self.collections = defaultdict(dict)
        self.holders = defaultdict(dict)  # for each target, the links to it, in order
        self.claims = {}  # things that only one resource may have, such as an address
        self.cursors = {}
        self.groups = set()  # ids of resource groups, in lower case

    def record(self, id):
        return self.records.get(id.lower())

    def owner(self, id):
        """The record of a resource, or of the parent that holds this child."""
        key = id.lower()
        record = self.records.get(key) or self.records.get(parent_of(key))
        return record if record and key in record.parts else None

    def part(self, id):
        owner = id and self.owner(id)
        return owner.parts[id.lower()] if owner else None

    def save(self, document):
        key = document["id"].lower()
        record = self.records.setdefault(key, Record(document))
        self.collections[key.rpartition("/")[0]][key] = record
        record.document = document
        record.parts = {part["id"].lower(): part for part in (document, *children(document))}
        record.touch()
        self._index(record, links.links_of(document), set(claims_of(document)))
        return record

    def drop(self, record):
        key = record.id.lower()
        self._index(record, set(), set())
        del self.records[key], self.collections[key.rpartition("/")[0]][key]

    def _index(self, record, new_links, claims):
        for link in record.links - new_links:
            del self.holders[link.target][link]
        for link in sorted(new_links - record.links):
            self.holders[link.target][link] = None
        for link in record.links ^ new_links:
            target = self.owner(link.target)
            if target and target is not record and kind_of(target.id) in _ETAG_FOLLOWS_LINKS:
                target.touch()
        for claim in record.claims:
            self.claims.pop(claim, None)
        self.claims.update(dict.fromkeys(claims, record.id.lower()))
        record.links, record.claims = new_links, claims

    def render(self, record, instance_view=False):
        """A document as ARM answers with it."""
        document = clone(record.document)
        if not instance_view:
            document["properties"].pop("instanceView", None)
        for part in (document, *children(document)):
            part.update(etag=record.etag, type=type_of(part["id"]))
            part["properties"]["provisioningState"] = record.state
            self._add_back_links(part)
        if record.busy and not record.announced and kind_of(record.id) == "publicipaddresses":
            document["properties"].pop("ipAddress", None)
        return document

    def _add_back_links(self, part):
        kind, properties = kind_of(part["id"]), part["properties"]
        for link in self.holders.get(part["id"].lower(), ()):
            name = links.BACK.get(kind, {}).get(kind_of(link.holder))
            if kind == "disks":
                part["managedBy"] = link.holder
            elif name in links.SINGLE:
                properties[name] = {"id": link.holder}
            elif name:
                properties.setdefault(name, []).append({"id": link.holder})

    def instances(self, scale_set_id):
        return list(self.collections.get(f"{scale_set_id}/virtualMachines".lower(), {}).values())

    def instance_nics(self, instance_id):
        return list(self.collections.get(f"{instance_id}/networkInterfaces".lower(), {}).values())


def claims_of(document):
    """(the code that refuses a second claim, what is claimed...) for everything that is this resource's alone."""
    properties = document["properties"]
    if address := properties.get("ipAddress"):
        yield "PublicIPAddressInUse", address
    if label := (properties.get("dnsSettings") or {}).get("domainNameLabel"):
        yield "DnsRecordInUse", document.get("location"), label
    for child in children(document):
        if address := child["properties"].get("privateIPAddress"):
            network = parent_of((child["properties"].get("subnet") or {}).get("id", "")).lower()
            yield "PrivateIPAddressInUse", network, address
    if not in_scale_set(document["id"]):
        codes = {"publicipaddresses": "PublicIPAddressInUse", "networkinterfaces": "NicInUse", "disks": "DiskInUse"}
        for link in links.links_of(document):
            if code := codes.get(links.TARGETS[link.field]):
                yield code, name_of(link.target), link.target

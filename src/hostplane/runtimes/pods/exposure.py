"""How a cluster is reached from outside, and the Site that follows from it."""

from collections.abc import Iterable

from hostplane.api.cluster import Spec
from hostplane.components import plan
from hostplane.components.component import API_SERVER
from hostplane.components.site import Address, Site
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, is_true
from hostplane.runtimes.pods import names
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import Hosted

TUNNEL_PORT = "konnectivity"
_NODE_PORTS = range(30000, 32768)


def public_ports(spec: Spec) -> dict[str, int]:
    return {name: number for name, number in plan.ports_of(spec).items() if name in (API_SERVER, TUNNEL_PORT)}


def service(cluster: Hosted) -> Object:
    """A Gateway routes by name, but pods call their API server by address, so for them it has a node port too."""
    expose = cluster.record.spec.expose
    inherited = cluster.record.data.ports if expose.type == "NodePort" else {}
    pinned = {name: {"nodePort": port} for name, port in inherited.items() if port in _NODE_PORTS}
    ports = public_ports(cluster.record.spec)
    return kinds.SERVICE.new(
        API_SERVER,
        metadata={"annotations": dict(expose.annotations)},
        spec={
            "type": "NodePort" if expose.type == "Gateway" else expose.type,
            "selector": names.pod_labels(cluster.id, API_SERVER),
            "ports": [{"name": name, "port": number, **pinned.get(name, {})} for name, number in ports.items()],
        },
    )


def with_addresses(wanted: Object, former: Object) -> Object:
    """The Service with the cluster IP and node ports that it had before, on which kubeconfigs and workers depend."""
    node_ports = {each["name"]: each.get("nodePort") for each in former["spec"]["ports"]}
    ports = [each | {"nodePort": node_ports.get(each["name"])} for each in wanted["spec"]["ports"]]
    return wanted | {"spec": wanted["spec"] | {"clusterIP": former["spec"]["clusterIP"], "ports": ports}}


def site(cluster: Hosted, settings: Settings, live: Object, node_ip: str | None) -> Site:
    """`live` is the Service as the management cluster has it, and `node_ip` the address of one of its nodes."""
    spec = cluster.record.spec
    users, pods = _addresses(spec, live, node_ip, API_SERVER)
    if spec.expose.type == "Gateway" and spec.expose.gateway and spec.expose.hostname:
        users = Address(spec.expose.hostname, spec.expose.gateway.port)
    tunnel, tunnel_by_ip = _addresses(spec, live, node_ip, TUNNEL_PORT)
    in_cluster = f"{API_SERVER}.{cluster.namespace_name}.svc"
    aliases = [in_cluster, dig(live, "spec", "clusterIP"), pods and pods.host, "localhost", "127.0.0.1"]
    return Site(
        ports=plan.ports_of(spec),
        bind="0.0.0.0",  # Go takes this to mean both IP families
        host_template="{name}",  # each is a Service of the cluster's namespace
        files_template=names.FILES,
        data_template=names.DATA,
        etcd_version=settings.etcd_version,
        member=f"$({names.MEMBER_VARIABLE})",
        replicated=spec.availability == "HighlyAvailable",
        private_ports=True,
        users=users,
        nodes=users,
        pods=pods,
        egress="GRPC" if TUNNEL_PORT in public_ports(spec) else "",
        egress_socket=f"{names.SOCKETS}/egress.sock",
        tunnel=tunnel_by_ip if spec.expose.type == "Gateway" else tunnel,
        aliases=tuple(filter(None, aliases)),
        registry=settings.registry,
        own_image=settings.image,
    )


def _addresses(spec: Spec, live: Object, node_ip: str | None, name: str) -> tuple[Address | None, Address | None]:
    """One port of the Service: as users should call it, and by IP address."""
    port: Object = next((each for each in dig(live, "spec", "ports", default=[]) if each["name"] == name), {})
    on_node = _address(node_ip, port.get("nodePort"))
    match spec.expose.type:
        case "ClusterIP":
            host, number = dig(live, "spec", "clusterIP"), port.get("port")
            by_ip = _address(host, number)
        case "LoadBalancer":
            ingress: Object = next(iter(dig(live, "status", "loadBalancer", "ingress", default=[])), {})
            host, number = ingress.get("ip") or ingress.get("hostname"), port.get("port")
            by_ip = _address(ingress.get("ip"), number) or on_node
        case _:
            host, number, by_ip = node_ip, port.get("nodePort"), on_node
    return _address(spec.expose.hostname or host, number), by_ip


def _address(host: str | None, port: int | None) -> Address | None:
    return Address(host, port) if host and port else None


def slim_node(node: Object) -> Object:
    metadata = {key: node["metadata"][key] for key in ("name", "resourceVersion", "creationTimestamp")}
    by_type = {each["type"]: each["address"] for each in reversed(dig(node, "status", "addresses", default=[]))}
    address = by_type.get("ExternalIP") or by_type.get("InternalIP")
    return {"metadata": metadata, "status": {"address": address, "down": not is_true(node, "Ready")}}


def node_address(nodes: Iterable[Object]) -> str | None:
    """That of the oldest node that is ready, since any other choice would move endpoints more often."""
    ranked = [
        (node["status"]["down"], node["metadata"]["creationTimestamp"], node["metadata"]["name"], address)
        for node in nodes
        if (address := node["status"]["address"])
    ]
    return str(min(ranked)[-1]) if ranked else None

"""The program's flags, with the names and defaults of cloud-provider-azure."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hostplane.cloud import flags
from hostplane.cloud.flags import boolean, flag, integer, listed, number, repeated
from hostplane.cloud.nodes.ranges import Network
from hostplane.durations import parse as duration
from hostplane.errors import InputError

ALIASES = {
    "cloud-node": "cloud-node-controller",
    "cloud-node-lifecycle": "cloud-node-lifecycle-controller",
    "service": "service-lb-controller",
    "route": "node-route-controller",
    "node-ipam": "node-ipam",
}
_CHOICES = {
    "cloud_provider": ("azure",),
    "cidr_allocator_type": ("RangeAllocator", "CloudAllocator"),
    "leader_elect_resource_lock": ("leases",),
    "log_format": ("text", "json"),
    "tls_min_version": ("", "VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"),
}
_PERIODS = (
    "route_reconciliation_period",
    "node_monitor_period",
    "node_status_update_frequency",
    "min_resync_period",
    "leader_elect_retry_period",
)


def _networks(text: str) -> tuple[Network, ...]:
    try:
        if all("/" in each and "%" not in each for each in listed(text)):
            return tuple(ipaddress.ip_network(each, strict=False) for each in listed(text))
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a list of CIDRs such as 10.244.0.0/16")


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise InputError(f"{text!r} is not an IP address") from None


@dataclass(frozen=True)
class Options:
    cloud_provider: str = flag(str, "azure", "Must be azure.")
    cloud_config: str = flag(str, "", "The cloud config file, in JSON or YAML.")
    cluster_name: str = flag(str, "kubernetes", "Names and tags the cluster's Azure resources.")
    controllers: tuple[str, ...] = flag(listed, "*", f"A list of NAME, -NAME and *. Names: {', '.join(ALIASES)}.")
    controller_start_interval: float = flag(duration, "0s", "Pause between the starts of two controllers.")
    min_resync_period: float = flag(duration, "12h", "Services are checked again after once to twice this time.")
    kubeconfig: str = flag(str, "", "How to reach the cluster. Without it, the pod's service account is used.")
    master: str = flag(str, "", "The API server's address, which overrides the kubeconfig's.")

    enable_dynamic_reloading: bool = flag(boolean, "false", "Follow changes to --cloud-config, or else to the Secret.")
    cloud_config_secret_name: str = flag(str, "", "The Secret that holds the cloud config.")
    cloud_config_secret_namespace: str = flag(str, "kube-system", "That Secret's namespace.")
    cloud_config_key: str = flag(str, "cloud-config", "The key within that Secret.")

    node_monitor_period: float = flag(duration, "5s", "How often the VMs of Nodes that are not Ready are checked.")
    node_status_update_frequency: float = flag(duration, "5m", "How often Nodes' addresses are read again.")
    node_filter_requirements: str = flag(str, "", "A label selector for the Nodes to manage.")
    configure_cloud_routes: bool = flag(boolean, "true", "Route each Node's pod ranges to it.")
    route_reconciliation_period: float = flag(duration, "10s", "How often the route table is checked for drift.")
    route_marker: str = flag(str, "", "A ConfigMap in kube-system to keep for as long as there may be routes.")
    allocate_node_cidrs: bool = flag(boolean, "false", "Give each Node pod ranges out of --cluster-cidr.")
    cidr_allocator_type: str = flag(str, "RangeAllocator", "CloudAllocator takes mask sizes from scale sets' tags.")
    cluster_cidr: tuple[Network, ...] = flag(_networks, "", "The range of pod addresses, or one of each family.")
    service_cluster_ip_range: tuple[Network, ...] = flag(_networks, "", "Service ranges, which no Node is given.")
    node_cidr_mask_size: int = flag(integer, "0", "Mask of a Node's range; in a dual-stack cluster, its IPv4 range.")
    node_cidr_mask_size_ipv4: int = flag(integer, "0", "Mask of a Node's IPv4 range; 0 means 24.")
    node_cidr_mask_size_ipv6: int = flag(integer, "0", "Mask of a Node's IPv6 range; 0 means 64.")
    concurrent_service_syncs: int = flag(integer, "1", "Must be 1: all Services are handled in one batch.")

    leader_elect: bool = flag(boolean, "true", "Work only while holding a Lease.")
    leader_elect_lease_duration: float = flag(duration, "15s", "How long a Lease that is not renewed lasts.")
    leader_elect_renew_deadline: float = flag(duration, "10s", "How long the leader tries to renew before it exits.")
    leader_elect_retry_period: float = flag(duration, "2s", "Pause between attempts to take or renew the Lease.")
    leader_elect_resource_lock: str = flag(str, "leases", "Must be leases.")
    leader_elect_resource_name: str = flag(str, "cloud-controller-manager", "The Lease's name.")
    leader_elect_resource_namespace: str = flag(str, "kube-system", "The Lease's namespace.")

    bind_address: str = flag(_address, "0.0.0.0", "Where to serve HTTPS.")
    secure_port: int = flag(integer, "10258", "The port for health, metrics and /configz; 0 turns it off.")
    cert_dir: str = flag(str, "", "Where to keep a self-signed certificate, which is otherwise held in memory.")
    tls_cert_file: str = flag(str, "", "The serving certificate, read again when it changes.")
    tls_private_key_file: str = flag(str, "", "Its key.")
    tls_cipher_suites: tuple[str, ...] = flag(listed, "", "Cipher suites for TLS 1.2, by their IANA names.")
    tls_min_version: str = flag(str, "", "VersionTLS12 or VersionTLS13. Older versions are never served.")
    tls_sni_cert_key: tuple[str, ...] = flag(repeated, "", "CERT,KEY[:NAME,...]: a certificate for certain host names.")
    address: str = flag(_address, "0.0.0.0", "Deprecated. Where --port listens.")
    port: int = flag(integer, "0", "Deprecated. A plain HTTP port that serves health only; 0 turns it off.")

    authentication_kubeconfig: str = flag(str, "", "The cluster that checks tokens, if there is no --kubeconfig.")
    authentication_skip_lookup: bool = flag(boolean, "false", "Do not ask the cluster for its client authorities.")
    authentication_tolerate_lookup_failure: bool = flag(boolean, "false", "Start even if that question fails.")
    authentication_token_webhook_cache_ttl: float = flag(duration, "10s", "How long a token's review is kept.")
    client_ca_file: str = flag(str, "", "Authorities whose certificates name a user.")
    requestheader_client_ca_file: str = flag(str, "", "Authorities of proxies that name a user in headers.")
    requestheader_allowed_names: tuple[str, ...] = flag(listed, "", "Common names of such proxies; empty means any.")
    requestheader_username_headers: tuple[str, ...] = flag(listed, "x-remote-user", "Headers with the user.")
    requestheader_uid_headers: tuple[str, ...] = flag(listed, "", "Headers with the user's id.")
    requestheader_group_headers: tuple[str, ...] = flag(listed, "x-remote-group", "Headers with groups.")
    requestheader_extra_headers_prefix: tuple[str, ...] = flag(listed, "x-remote-extra-", "Headers with extras.")
    authorization_kubeconfig: str = flag(str, "", "The cluster that checks rights, if there is no --kubeconfig.")
    authorization_always_allow_paths: tuple[str, ...] = flag(listed, "/healthz,/readyz,/livez", "Paths open to all.")
    authorization_webhook_cache_authorized_ttl: float = flag(duration, "10s", "How long a yes is kept.")
    authorization_webhook_cache_unauthorized_ttl: float = flag(duration, "10s", "How long a no is kept.")

    v: int = flag(integer, "0", "From 2 up, every write to Azure is logged.")
    log_format: str = flag(str, "text", "text or json.")
    version: str = flag(str, "false", "Print the version.", bare="true")
    help: bool = flag(boolean, "false", "Print this.")

    allow_untagged_cloud: bool = flag(boolean, "false", "")
    contention_profiling: bool = flag(boolean, "false", "")
    disable_http2_serving: bool = flag(boolean, "false", "")
    enable_leader_migration: bool = flag(boolean, "false", "")
    external_cloud_volume_plugin: str = flag(str, "", "")
    feature_gates: tuple[str, ...] = flag(listed, "", "")
    http2_max_streams_per_connection: int = flag(integer, "0", "")
    kube_api_burst: int = flag(integer, "30", "")
    kube_api_content_type: str = flag(str, "application/vnd.kubernetes.protobuf", "")
    kube_api_qps: float = flag(number, "20", "")
    leader_migration_config: str = flag(str, "", "")
    log_flush_frequency: float = flag(duration, "5s", "")
    node_sync_period: float = flag(duration, "0s", "")
    permit_address_sharing: bool = flag(boolean, "false", "")
    permit_port_sharing: bool = flag(boolean, "false", "")
    profiling: bool = flag(boolean, "true", "")
    use_service_account_credentials: bool = flag(boolean, "false", "")
    vmodule: str = flag(str, "", "")

    def runs(self, controller: str) -> bool:
        """Whether the controller with this short name is on. The first entry that names it decides."""
        if not {"route": self.configure_cloud_routes, "node-ipam": self.allocate_node_cidrs}.get(controller, True):
            return False
        for entry in self.controllers:
            if entry.removeprefix("-") in (controller, ALIASES[controller]):
                return not entry.startswith("-")
        return "*" in self.controllers

    def mask_size(self, network: Network) -> int:
        general = self.node_cidr_mask_size if network.version == 4 or len(self.cluster_cidr) == 1 else 0
        if network.version == 4:
            return self.node_cidr_mask_size_ipv4 or general or 24
        return self.node_cidr_mask_size_ipv6 or general or 64


def parse(argv: Sequence[str]) -> Options:
    """Raises one error that lists every problem."""
    options, problems = flags.parse(Options, argv)
    if not options.help and options.version == "false":
        unreadable = tuple(problem.partition(":")[0] for problem in problems)
        checks = (*_general(options), *_ranges(options), *_election(options), *_serving(options))
        problems += [problem for problem in checks if not problem.startswith(unreadable)]
    if problems:
        raise InputError("\n".join(problems))
    return options


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def _general(options: Options) -> Iterator[str]:
    for name, choices in _CHOICES.items():
        if (value := getattr(options, name)) not in choices:
            yield f"{_spelled(name)} must be {' or '.join(filter(None, choices))}, not {value!r}"
    yield from (f"{_spelled(name)} must be more than 0" for name in _PERIODS if getattr(options, name) <= 0)
    for entry in options.controllers:
        if entry != "*" and entry.removeprefix("-") not in (*ALIASES, *ALIASES.values()):
            yield f"--controllers: {entry!r} is not in the list of known controllers ({', '.join(ALIASES)})"
    if options.concurrent_service_syncs != 1:
        yield "--concurrent-service-syncs must be 1"
    if not options.cluster_name:
        yield "--cluster-name cannot be empty"
    if not options.cloud_config and not options.enable_dynamic_reloading:
        yield "--cloud-config is needed, unless --enable-dynamic-reloading reads a Secret"
    elif not options.cloud_config and not options.cloud_config_secret_name:
        yield "--cloud-config-secret-name or --cloud-config must say what --enable-dynamic-reloading reads"


def _ranges(options: Options) -> Iterator[str]:
    for name in ("cluster_cidr", "service_cluster_ip_range"):
        networks = getattr(options, name)
        if len({network.version for network in networks}) < len(networks):
            yield f"{_spelled(name)} takes at most two ranges, one IPv4 and one IPv6"
    if not options.cluster_cidr and (options.runs("route") or options.runs("node-ipam")):
        yield "--cluster-cidr is needed for routes (see --configure-cloud-routes) and for --allocate-node-cidrs"
    for network in options.cluster_cidr if options.runs("node-ipam") else ():
        if not network.prefixlen <= (size := options.mask_size(network)) <= network.max_prefixlen:
            yield f"--node-cidr-mask-size: a /{size} does not fit in --cluster-cidr {network}"


def _election(options: Options) -> Iterator[str]:
    if options.leader_elect:
        if options.leader_elect_lease_duration <= options.leader_elect_renew_deadline:
            yield "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline"
        if options.leader_elect_renew_deadline <= 1.2 * options.leader_elect_retry_period:
            yield "--leader-elect-renew-deadline must be longer than 1.2 times --leader-elect-retry-period"


def _serving(options: Options) -> Iterator[str]:
    for name in ("secure_port", "port"):
        if not 0 <= getattr(options, name) <= 65535:
            yield f"{_spelled(name)} must be between 0 and 65535"
    if bool(options.tls_cert_file) != bool(options.tls_private_key_file):
        yield "--tls-cert-file and --tls-private-key-file go together"
    for entry in options.tls_sni_cert_key:
        if len(listed(entry.partition(":")[0])) != 2:
            yield f"--tls-sni-cert-key: {entry!r} is not of the form CERT,KEY[:NAME,...]"

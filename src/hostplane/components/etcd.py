"""etcd: one member, or three. It has an authority of its own, so no certificate that the cluster signs opens it."""

from hostplane.api import versions
from hostplane.components import etcd_seed
from hostplane.components.component import ETCD_CA, Cluster, Component, pem
from hostplane.components.kubernetes import LEAN_HEAP
from hostplane.components.site import Site
from hostplane.components.workload import Flags, Workload
from hostplane.kube.config import url
from hostplane.programs.program import Probe

NAME = "etcd"


def members(site: Site) -> list[str]:
    return [f"{NAME}-{index}" for index in range(3 if site.replicated else 1)]


def client_url(site: Site, member: str) -> str:
    return site.address(member, NAME).url


def peer_url(site: Site, member: str) -> str:
    return site.address(member, "etcd-peer").url


def _workloads(cluster: Cluster) -> list[Workload]:
    site, folder = cluster.site, cluster.site.files(NAME)
    hosts = [site.host(name) for name in (NAME, *members(site))]
    flags: Flags = {
        "data-dir": f"{site.data(NAME)}/etcd",
        "listen-client-urls": url(site.bind, site.ports[NAME]),
        "listen-peer-urls": url(site.bind, site.ports["etcd-peer"]),
        **_tls_flags("", folder),
        **_tls_flags("peer-", folder),
        "logger": "zap",
        "snapshot-count": 10_000,  # entries held in memory; kubeadm's choice
        # A lone member has nobody to wait for, but waits out an election all the same.
        **({"pre-vote": "true"} if site.replicated else {"heartbeat-interval": 10, "election-timeout": 50}),
        **_version_flags(site),
    }
    if site.private_ports:  # the kubelet's probes cannot show a certificate
        flags = {**flags, "listen-metrics-urls": url(site.bind, site.ports["etcd-health"], "http")}
        health = "/health?exclude=NOSPACE"
        probe = Probe(site.ports["etcd-health"], ready=health, live=f"{health}&serializable=true")
    else:
        probe = Probe(site.ports[NAME], ready="/version", live="/version", ca="ca.crt", identity="member.pem")
    revision = cluster.record.data.first_revision
    workload = Workload(
        name=NAME,
        program=NAME,
        version=site.etcd_version,
        image=cluster.image(f"etcd:{site.etcd_version}-0"),
        flags={**flags, **cluster.extra_flags(NAME)},
        env={
            **LEAN_HEAP,
            "ETCD_NAME": site.member,
            "ETCD_ADVERTISE_CLIENT_URLS": client_url(site, site.member),
            "ETCD_INITIAL_ADVERTISE_PEER_URLS": peer_url(site, site.member),
        },
        start_env=_first_start(cluster),
        files={"ca.crt": cluster.keys.trusted(ETCD_CA)},
        reloaded={"member.pem": pem(cluster.keys.leaf(ETCD_CA, NAME, hosts=hosts))},
        seeds={f"{flags['data-dir']}/{etcd_seed.PATH}": etcd_seed.database(revision)} if revision else {},
        ports=[NAME, "etcd-peer"],
        probe=probe,
        replicas=len(members(site)),
        stateful=True,
        tier="etcd",
        requests={"cpu": "50m", "memory": "64Mi"},
    )
    return [workload]


def _first_start(cluster: Cluster) -> dict[str, str]:
    """Only a member without data reads these, and it starts only if it finds its own name among the peers.

    Once etcd has formed, that is left to an invited member: any other would vote without knowing what it had promised.
    """
    site, record = cluster.site, cluster.record
    guarded = record.etcd_formed and site.replicated
    names = {each: f"peer-{each}" if guarded and each != record.etcd_invited else each for each in members(site)}
    return {
        "ETCD_INITIAL_CLUSTER": ",".join(f"{name}={peer_url(site, member)}" for member, name in names.items()),
        "ETCD_INITIAL_CLUSTER_STATE": "existing" if record.etcd_formed else "new",
    }


def reports_progress(site: Site) -> bool:
    """Whether the API server trusts this etcd with watch progress requests, on which streaming lists depend."""
    version = versions.numbers(site.etcd_version)
    return version >= (3, 5, 13) or (3, 4, 31) <= version < (3, 5)


def _tls_flags(prefix: str, folder: str) -> Flags:
    return {
        f"{prefix}cert-file": f"{folder}/member.pem",
        f"{prefix}key-file": f"{folder}/member.pem",
        f"{prefix}trusted-ca-file": f"{folder}/ca.crt",
        f"{prefix}client-cert-auth": "true",
    }


def _version_flags(site: Site) -> Flags:
    prefix = "" if versions.numbers(site.etcd_version) >= (3, 6) else "experimental-"
    flags = {f"{prefix}watch-progress-notify-interval": "5s"}
    if site.replicated:  # a peer calls from another address than its name's; its authority is proof enough
        flags[f"{prefix}peer-skip-client-san-verification"] = "true"
    return flags


COMPONENT = Component(NAME, _workloads, ports={NAME: 2379, "etcd-peer": 2380, "etcd-health": 2381})

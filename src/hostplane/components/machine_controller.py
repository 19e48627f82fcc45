"""The machine controller, for a cluster whose platform makes machines."""

from hostplane.components import azure_cloud, local_network, machine_objects
from hostplane.components.component import API_SERVER, CLUSTER_CA, Cluster, Component
from hostplane.components.machine_settings import KUBECONFIG, SERVING, SETTINGS, Settings
from hostplane.components.workload import Workload
from hostplane.kube.applier import digest
from hostplane.kube.kinds import Object
from hostplane.programs.program import Probe

NAME = "machine-controller"

_PROVIDERS = {"azure": azure_cloud, "local": local_network}


def _workloads(cluster: Cluster) -> list[Workload]:
    site, settings = cluster.site, _settings(cluster)
    workload = Workload(
        name=NAME,
        program="hostplane",
        image=site.own_image,
        arguments=[NAME],
        flags={"folder": site.files(NAME)},
        files={SETTINGS: settings.encode(), KUBECONFIG: cluster.kubeconfig(machine_objects.USER), "ca.crt": cluster.ca},
        reloaded={**_PROVIDERS[settings.provider].machine_files(cluster), SERVING: cluster.serving(NAME)},
        ports=[NAME],
        probe=Probe(site.ports[NAME], ready="/readyz", live="/livez", ca="ca.crt"),
        after=[API_SERVER],
        replicas=2 if site.replicated else 1,
        cleans_up=True,
        requests={"cpu": "10m", "memory": "80Mi"},
    )
    return [workload]


def _settings(cluster: Cluster) -> Settings:
    site, spec = cluster.site, cluster.spec
    return Settings(
        provider=spec.platform.chosen()[0],
        infra_id=cluster.record.infra_id,
        version=cluster.version_of(API_SERVER),
        server=site.nodes.url if site.nodes else "",
        ca=cluster.keys.authority(CLUSTER_CA).certificate,  # a Node made during a rotation must not trust the old one
        dns_address=spec.networking.dns_address,
        pod_cidrs=spec.networking.pod_cidrs,
        service_cidrs=spec.networking.service_cidrs,
        registry=spec.image_registry or site.registry,
        data=site.data(NAME),
        bind=site.bind,
        port=site.ports[NAME],
        elect=site.replicated,
        webhook_prefix=_webhook_prefix(cluster),
    )


def _webhook_prefix(cluster: Cluster) -> str:
    return f"/{digest(cluster.keys.symmetric(NAME)[0])}"


def _objects(cluster: Cluster) -> list[Object]:
    url = cluster.site.address(NAME).url + _webhook_prefix(cluster)
    return [*machine_objects.definitions(), machine_objects.webhooks(url, cluster.ca), *machine_objects.rights()]


COMPONENT = Component(NAME, _workloads, _objects, ports={NAME: 9876}, wanted=lambda spec: spec.platform.has_machines)

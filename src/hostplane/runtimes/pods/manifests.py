"""All of one cluster's objects in the management cluster, as a pure function."""

from collections.abc import Sequence

from hostplane.components.component import API_SERVER
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import encode_secret, owner_reference
from hostplane.runtimes.pods import exposure, gateway, isolation, names, template
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import Hosted

KINDS = (
    kinds.CONFIG_MAP,
    kinds.DEPLOYMENT,
    kinds.DISRUPTION_BUDGET,
    kinds.NETWORK_POLICY,
    kinds.SECRET,
    kinds.SERVICE,
    kinds.SERVICE_ACCOUNT,
    kinds.STATEFUL_SET,
)
PULL_SECRET_TYPE = "kubernetes.io/dockerconfigjson"
_DOCKER_CONFIG = ".dockerconfigjson"


def manifests(
    cluster: Hosted, site: Site, workloads: Sequence[Workload], settings: Settings, route_kind: Kind
) -> list[Object]:
    spec = cluster.record.spec
    objects = [
        kinds.SERVICE_ACCOUNT.new(template.SERVICE_ACCOUNT, automountServiceAccountToken=False),
        exposure.service(cluster),
        *gateway.routes(spec, route_kind),
        *isolation.policies(spec, settings),
        *_pull_secrets(cluster),
        *(files_secret(each) for each in workloads),
        *(kinds.CONFIG_MAP.new(name, data=dict(data)) for each in workloads for name, data in each.shown.items()),
    ]
    for main in (each for each in workloads if not each.beside):
        pod = template.pod_template(cluster, site, [main, *(each for each in workloads if each.beside == main.name)])
        objects += [_controller(cluster, main, pod), *_services(cluster, site, main), *_budget(cluster, main)]
    return [placed(cluster, each) for each in objects]


def placed(cluster: Hosted, obj: Object) -> Object:
    """In the cluster's namespace, and owned by it: a reference to the resource could not cross namespaces."""
    owners = {"ownerReferences": [owner_reference(cluster.namespace)]} if "uid" in cluster.namespace["metadata"] else {}
    return obj | {"metadata": obj["metadata"] | {"namespace": cluster.namespace_name} | owners}


def priority_classes() -> list[Object]:
    return [
        kinds.PRIORITY_CLASS.new(template.priority_class(tier), value=value, description=f"hostplane: {tier} pods")
        for tier, value in template.PRIORITIES.items()
    ]


def controller_kind(workload: Workload) -> Kind:
    return kinds.STATEFUL_SET if workload.stateful else kinds.DEPLOYMENT


def files_secret(workload: Workload) -> Object:
    """One for each workload, so that a pod holds no key but its own."""
    return kinds.SECRET.new(
        template.secret_of(workload), data=encode_secret(workload.all_files() | dict(workload.start_env))
    )


def _controller(cluster: Hosted, workload: Workload, pod: Object) -> Object:
    spec = {
        "replicas": 0 if workload.stopped else workload.replicas,
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": names.pod_labels(cluster.id, workload.name)},
        "template": pod,
    }
    if workload.stateful:
        spec |= {"serviceName": workload.name, "podManagementPolicy": "Parallel"}
        spec["volumeClaimTemplates"] = [_claim(cluster, workload)]
    elif workload.tier == "api" or workload.replicas > 1:
        spec["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    else:
        spec["strategy"] = {"type": "Recreate"}  # a lone controller holds no Lease, so two must never run
    return controller_kind(workload).new(workload.name, spec=spec)


def _claim(cluster: Hosted, workload: Workload) -> Object:
    hosting = cluster.record.spec.hosting
    return {
        "metadata": {"name": template.DATA_VOLUME, "labels": names.pod_labels(cluster.id, workload.name)},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": hosting.storage_size}},
            **({"storageClassName": hosting.storage_class} if hosting.storage_class else {}),
        },
    }


def _services(cluster: Hosted, site: Site, workload: Workload) -> list[Object]:
    """Each member has a Service, as a headless one's names would not resolve until its pod ran, and DNS caches that."""
    if not workload.ports or workload.name == API_SERVER:
        return []
    ports = [{"name": f"port-{site.ports[name]}", "port": site.ports[name]} for name in workload.ports]
    if not workload.stateful:
        selector = names.pod_labels(cluster.id, workload.name)
        return [kinds.SERVICE.new(workload.name, spec={"selector": selector, "ports": ports})]
    spec = {"ports": ports, "publishNotReadyAddresses": True}  # members get ready by finding each other
    return [
        kinds.SERVICE.new(member, spec=spec | {"selector": {"statefulset.kubernetes.io/pod-name": member}})
        for member in (f"{workload.name}-{index}" for index in range(workload.replicas))
    ]


def _budget(cluster: Hosted, workload: Workload) -> list[Object]:
    spec = {
        "selector": {"matchLabels": names.pod_labels(cluster.id, workload.name)},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return [kinds.DISRUPTION_BUDGET.new(workload.name, spec=spec)] if workload.replicas > 1 else []


def _pull_secrets(cluster: Hosted) -> list[Object]:
    secrets = []
    for index, reference in enumerate(cluster.record.spec.hosting.image_pull_secrets):
        copy = cluster.record.input(kinds.SECRET, reference.name)
        if _DOCKER_CONFIG not in copy:
            raise InputError(f"spec.hosting.imagePullSecrets: the Secret {reference.name} has no key {_DOCKER_CONFIG}")
        data = encode_secret({_DOCKER_CONFIG: copy[_DOCKER_CONFIG]})
        secrets.append(kinds.SECRET.new(template.pull_secret(index), type=PULL_SECRET_TYPE, data=data))
    return secrets

"""The pod of a Workload, and of those that run beside it."""

from collections.abc import Sequence

from hostplane.api import model
from hostplane.api.cluster import Spec
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.kube.applier import digest
from hostplane.kube.kinds import Object
from hostplane.programs.program import Probe
from hostplane.runtimes import seeding
from hostplane.runtimes.pods import names
from hostplane.runtimes.runtime import Hosted

PRIORITIES = {"controllers": 100_000_000, "api": 100_001_000, "etcd": 100_002_000}
DATA_VOLUME = "data"
SERVICE_ACCOUNT = "control-plane"  # it has no rights and no token; `default` would appear later
_USER = 65532


def priority_class(tier: str) -> str:
    return f"hostplane-{tier}"


def pull_secret(index: int) -> str:
    return f"pull-secret-{index}"


def secret_of(workload: Workload) -> str:
    return workload.secret or workload.name


def pod_template(cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> Object:
    """The first workload names the pod."""
    main, spec = workloads[0], cluster.record.spec
    override, shared = spec.components.of(main.name), len(workloads) > 1
    volumes: list[Object] = [
        {"name": each.name, "secret": {"secretName": secret_of(each), "defaultMode": 0o440}} for each in workloads
    ]
    fingerprint = {names.FINGERPRINT: digest([each.fingerprint() for each in workloads])}
    return {
        "metadata": {"labels": names.pod_labels(cluster.id, main.name) | fingerprint},
        "spec": {
            **({"initContainers": _seeders(spec, site, main)} if main.seeds else {}),
            "containers": [_container(spec, site, each, shares_sockets=shared) for each in workloads],
            "volumes": volumes + [{"name": "sockets", "emptyDir": {"medium": "Memory"}}] * shared,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,  # they would set ETCD_* variables, which etcd reads as flags
            "serviceAccountName": SERVICE_ACCOUNT,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "runAsGroup": _USER,
                "fsGroup": _USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "imagePullSecrets": [{"name": pull_secret(i)} for i in range(len(spec.hosting.image_pull_secrets))],
            "priorityClassName": priority_class(main.tier),
            "nodeSelector": spec.hosting.node_selector | override.node_selector,
            "tolerations": [model.write(each) for each in (*spec.hosting.tolerations, *override.tolerations)],
            "affinity": _affinity(cluster.id, main),
        },
    }


def _container(spec: Spec, site: Site, workload: Workload, *, shares_sockets: bool) -> Object:
    mounts: list[Object] = [{"name": workload.name, "mountPath": site.files(workload.name), "readOnly": True}]
    if workload.stateful:
        mounts.append({"name": DATA_VOLUME, "mountPath": site.data(workload.name)})
    if shares_sockets:
        mounts.append({"name": "sockets", "mountPath": names.SOCKETS})
    resources = spec.components.of(workload.name).resources
    return {
        "name": workload.name,
        "image": workload.image,
        **({"command": [workload.program]} if workload.program else {}),
        # The kubelet expands $(NAME) in arguments, and users' text must stay text.
        "args": [argument.replace("$", "$$") for argument in workload.command_line()],
        "env": _env(workload),
        "ports": [{"containerPort": site.ports[name]} for name in workload.ports],
        "volumeMounts": mounts,
        "resources": model.write(resources) if resources else {"requests": dict(workload.requests)},
        **(_probes(workload.probe) if workload.probe else {}),
        "terminationMessagePolicy": "FallbackToLogsOnError",  # brings its last log lines into the pod's status
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _seeders(spec: Spec, site: Site, workload: Workload) -> list[Object]:
    main = _container(spec, site, workload, shares_sockets=False)
    shared = {key: main[key] for key in ("volumeMounts", "resources", "securityContext")}
    return [
        {"name": f"seed-{index}", "image": site.own_image, "command": seeding.command(*seed), **shared}
        for index, seed in enumerate(workload.seeds.items())
    ]


def _env(workload: Workload) -> list[Object]:
    member = {"name": names.MEMBER_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    return [
        *[member] * workload.stateful,
        *({"name": name, "value": value} for name, value in workload.env.items()),
        *(
            {"name": name, "valueFrom": {"secretKeyRef": {"name": secret_of(workload), "key": name}}}
            for name in workload.start_env
        ),
    ]


def _probes(probe: Probe) -> Object:
    def asking(path: str, **timing: int) -> Object:
        return {"httpGet": {"path": path, "port": probe.port, "scheme": "HTTPS" if probe.ca else "HTTP"}, **timing}

    return {
        # Every second: each step of a start waits for it, and the default is ten.
        "readinessProbe": asking(probe.ready, periodSeconds=1, timeoutSeconds=5, failureThreshold=3),
        "livenessProbe": asking(probe.live, initialDelaySeconds=60, timeoutSeconds=10, failureThreshold=6),
    }


def _affinity(cluster_id: str, workload: Workload) -> Object:
    """Replicas keep apart, and short of that a cluster's pods keep together. Both are wishes, so one node will do."""

    def near(labels: dict[str, str], topology: str, weight: int) -> Object:
        return {
            "weight": weight,
            "podAffinityTerm": {"labelSelector": {"matchLabels": labels}, "topologyKey": topology},
        }

    preferred, own = "preferredDuringSchedulingIgnoredDuringExecution", names.pod_labels(cluster_id, workload.name)
    affinity = {"podAffinity": {preferred: [near({names.CLUSTER: cluster_id}, "kubernetes.io/hostname", 5)]}}
    if workload.replicas > 1:
        apart = [near(own, topology, 100) for topology in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")]
        affinity["podAntiAffinity"] = {preferred: apart}
    return affinity

"""Giving workers that were joined by hand the new authority and new certificates, during a rotation."""

from hostplane.components.component import CLUSTER_CA, Cluster, Component
from hostplane.kube import kinds
from hostplane.kube.config import kubeconfig_text
from hostplane.kube.kinds import Object

NAME, NAMESPACE = "hostplane-renewal", "kube-system"
MACHINE_LABEL = "machine-controller/owned-by"

_CA, _PKI, _OLD_CLIENT = "/etc/kubernetes/pki/ca.crt", "/var/lib/kubelet/pki", "/var/lib/kubelet/previous-client.pem"
_DONE = f'[ "$(cat {_CA})" = "$CA" ] && [ -e {_PKI}/kubelet-client-current.pem ] && [ -e /etc/kubernetes/kubelet.conf ]'
# The kubelet joins again with its old certificate in place of a token, so no secret passes through the cluster.
# Whichever line this is killed at, running it again finishes the job.
_SCRIPT = f"""set -e
if [ "$(cat {_CA})" != "$CA" ]; then
  [ ! -e {_PKI}/kubelet-client-current.pem ] || (umask 077; cat {_PKI}/kubelet-client-current.pem > {_OLD_CLIENT})
  printf '%s\\n' "$KUBECONFIG_TEXT" > /etc/kubernetes/bootstrap-kubelet.conf
  rm -f /etc/kubernetes/kubelet.conf {_PKI}/kubelet-client-* {_PKI}/kubelet-server-*
  printf '%s\\n' "$CA" > {_CA}.new
  mv {_CA}.new {_CA}
fi
if ! ({_DONE}); then
  kill $(pidof kubelet) || true
  until {_DONE}; do sleep 1; done
fi
rm -f {_OLD_CLIENT} /etc/kubernetes/bootstrap-kubelet.conf
touch /tmp/renewed
exec sleep 2147483647
"""


def _objects(cluster: Cluster) -> list[Object]:
    rotation, nodes = cluster.record.rotation, cluster.site.nodes
    if not (rotation and rotation.step == "workers" and nodes):
        return []
    folders = {"config": "/etc/kubernetes", "state": "/var/lib/kubelet"}
    ca = cluster.keys.authority(CLUSTER_CA).certificate.strip()
    container = {
        "name": NAME,
        "image": cluster.spec.rotation.worker_image or cluster.image("e2e-test-images/busybox:1.36.1-1"),
        "command": ["sh", "-c", _SCRIPT.replace("$", "$$")],
        "env": [{"name": "CA", "value": ca}, {"name": "KUBECONFIG_TEXT", "value": _bootstrap_kubeconfig(nodes.url)}],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/renewed"]}, "periodSeconds": 1},
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in folders.items()],
    }
    by_hand = {"nodeSelectorTerms": [{"matchExpressions": [{"key": MACHINE_LABEL, "operator": "DoesNotExist"}]}]}
    pod = {
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()],
        "hostPID": True,
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": by_hand}},
    }
    labels = {"k8s-app": NAME}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return [kinds.DAEMON_SET.new(NAME, NAMESPACE, spec=spec)]


def _bootstrap_kubeconfig(server: str) -> str:
    return kubeconfig_text(
        "renewal",
        {"server": server, "certificate-authority": _CA},
        {"client-certificate": _OLD_CLIENT, "client-key": _OLD_CLIENT},
    )


COMPONENT = Component("worker-renewal", objects=_objects)

"""Extensions in a hosted cluster, and those that it demands."""

from functools import partial

from hostplane.api.cluster import HCP
from hostplane.kube import kinds
from hostplane.kube.objects import Key, condition
from hostplane.programs import helm
from tests.extensions.support import becomes, chart, config_map

FACTS = config_map(
    "facts",
    cluster="{{ with .Values.hostplane.cluster }}{{ .name }} {{ .version }} {{ .networking.podCIDRs }}{{ end }}",
    looked_up='{{ (lookup "v1" "Namespace" "" "kube-system").metadata.uid }}',
)


async def test_a_cluster_from_creation_to_deletion(hostplane, garden, extension, other, tmp_path):
    await other.deploy(chart(config_map("a")))
    await other.register([{"kind": "Extension", "type": other.name}], policy="OnDemand")
    demands = [{"type": other.name}, {"type": "nobody"}]
    async with hostplane.cluster(extensions=demands) as name, hostplane.client(name) as inside:
        key, own_id, tarball = Key("default", name), await hostplane.group(name), tmp_path / "chart.tgz"
        reaches = partial(extension.reaches, cluster_id=own_id)

        async def registered():
            return condition(await garden.get(HCP, name, "default"), "ExtensionsRegistered").get("message")

        await other.reaches("Installed", "InstallationSuccessful")
        await becomes(registered, "no ControllerRegistration offers Extension/nobody to this cluster")
        await garden.patch(HCP, key, {"metadata": {"labels": {"wants": name}}, "spec": {"extensions": None}})
        await becomes(registered, "")
        await other.reaches("Installed", "DeletionPending", settled=False)

        # The release is there already, as in a cluster that was restored or cloned.
        tarball.write_bytes(chart(config_map("facts"), config_map("inherited")))
        flags = f"--namespace={extension.namespace}", "--create-namespace"
        await helm.run("install", extension.name, str(tarball), *flags, kubeconfig=inside.config.kubeconfig(name))
        tarball.write_bytes(chart(FACTS))
        added = await hostplane("extension", "add", extension.name, "--chart", tarball, "--clusters", f"wants={name}")
        assert added == f"{extension.name} is installed in 1 cluster\n"
        facts = {
            "cluster": f"{name} {(await garden.get(HCP, name, 'default'))['status']['version']} [10.244.0.0/16]",
            "looked_up": (await inside.get(kinds.NAMESPACE, "kube-system"))["metadata"]["uid"],
        }
        assert await extension.data("facts", inside) == facts
        assert (await extension.data("inherited", inside), await extension.revision(inside)) == (None, 2)
        assert await garden.find(kinds.NAMESPACE, extension.namespace) is None

        await garden.patch(HCP, key, {"spec": {"paused": True}})
        await reaches("Healthy", "ClusterNotServing")
        await inside.delete(kinds.CONFIG_MAP, "facts", extension.namespace)
        await garden.patch(HCP, key, {"spec": {"paused": False}})
        await becomes(partial(extension.data, "facts", inside), facts)
        assert await extension.revision(inside) == 2

        await extension.deploy(chart(FACTS), injectGardenKubeconfig=True)
        await reaches("Valid", "ChartInformationInvalid", "injectGardenKubeconfig")

        pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none.invalid/none"}]}
        hook = {"annotations": {"helm.sh/hook": "pre-upgrade,pre-delete"}}
        await extension.deploy(chart(FACTS, kinds.POD.new("endless", metadata=hook, spec=pod)))
        await reaches("Installed", "InstallationPending", "hooks", settled=False)
    assert await garden.find(HCP, name, "default") is None
    await becomes(partial(extension.installation, own_id), None)
    assert await garden.find(kinds.SECRET, f"installation.{extension.name}.{own_id}", "garden") is None

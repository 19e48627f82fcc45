"""The commands, and uninstalling."""

import json
import os
import signal
from base64 import b64encode
from functools import partial

import aiohttp
import psutil

from hostplane import documents
from hostplane.api.extension_charts import DEPLOYMENT, OLD_DEPLOYMENT
from hostplane.api.extensions import REGISTRATION
from hostplane.kube import kinds
from hostplane.kube.objects import Key, is_deleting
from hostplane.management.home import MANAGEMENT, OPERATOR
from tests.extensions.support import SAMPLE, Extension, becomes, chart, config_map, definition, noted
from tests.support.waiting import eventually

WIDGET = kinds.Kind("sample.test/v1", "Widget", "widgets")


async def names(client, kind, namespace="", prefix=""):
    return {name for each in await client.list_all(kind, namespace) if (name := Key.of(each).name).startswith(prefix)}


async def test_an_ordinary_chart_from_add_to_remove(hostplane, garden, tmp_path):
    """It has crds/, a subchart with a condition, hooks, capabilities, and a schema that allows no other values."""
    sample, values = Extension(garden, "sample"), tmp_path / "values.yaml"
    hooks = partial(names, garden, kinds.CONFIG_MAP, "default", "sample-")
    add = ("extension", "add", "sample", "--chart", SAMPLE)
    assert await hostplane(*add) == "sample is installed in the management cluster\n"
    assert await sample.data("facts") == {"greeting": "hello", "widgets": "true", "kubernetes": "1"}
    assert await hooks() == {"sample-pre-install"}
    assert await garden.find(kinds.CRD, "gadgets.sample.test") is None
    await hostplane(*add)
    assert await sample.revision() == 1

    values.write_text("greeting: 5")
    refused = await hostplane.attempt(*add, "--values", values)
    assert (refused.status, "want string" in refused.err) == (2, True)
    values.write_bytes(b"\xef\xbb\xbfgreeting: hi\r\npart: {enabled: true}\r\n")
    await hostplane(*add, "--values", values)
    assert (await sample.data("facts"))["greeting"] == "hi"
    assert await names(garden, kinds.Kind("sample.test/v1", "Gadget", "gadgets")) == {"part"}
    assert await hooks() == {"sample-pre-install", "sample-post-upgrade"}

    await garden.create(WIDGET.new("mine", "default"))
    await sample.reaches("Required", "ExtensionObjectsExist")
    rows = [line.split() for line in (await hostplane("extension", "list")).splitlines()]
    assert ["sample", "(management)", "True", "True", "True", "False", "True"] in rows
    await hostplane("extension", "remove", "sample", "--yes", "--no-wait")
    await sample.reaches("Installed", "DeletionPending", "Widget default/mine still needs", settled=False)
    await garden.delete(kinds.CONFIG_MAP, "facts", sample.namespace)
    await eventually(partial(sample.data, "facts"))  # while it waits, it is still kept right
    await garden.delete(WIDGET, "mine", "default")
    assert await hostplane("extension", "remove", "sample", "--yes") == "sample is removed\n"

    assert await hooks() == {"sample-pre-delete"}  # it has run, and asks to be kept
    assert await garden.list_all(kinds.CRD, labels="hostplane.dev/extension=sample") == []
    left = [
        (kinds.NAMESPACE, sample.namespace),
        (DEPLOYMENT, "sample"),
        (kinds.SECRET, "installation.sample", "garden"),
    ]
    assert [await garden.find(*each) for each in left] == [None] * 3


async def test_apply_takes_gardeners_files_and_waits(hostplane, garden, extension):
    offer = {"kind": "Extension", "type": extension.name, "autoEnable": ["seed"]}
    kept = config_map("kept", notes={"keep-object": "true"})
    stuck = kinds.CONFIG_MAP.new(
        "stuck", metadata={"finalizers": ["a.test/b"], **noted({"finalize-deletion-after": "1s"})}
    )
    config = {"chart": b64encode(chart(kept, stuck, config_map("plain"))).decode()}
    spec = {"resources": [offer], "deployment": {"deploymentRefs": [{"name": extension.name}]}}
    published = [OLD_DEPLOYMENT.new(extension.name, type="helm", providerConfig=config)]
    await hostplane(
        "apply", "-f", "-", stdin=documents.dump_all([*published, REGISTRATION.new(extension.name, spec=spec)])
    )
    assert await extension.data("plain") == {}
    rival = await hostplane.attempt("apply", "-f", "-", stdin=json.dumps(REGISTRATION.new("rival", spec=spec)))
    assert (rival.status, "already primary" in rival.err) == (2, True)

    crd, kind = definition("Extension", "extensions.gardener.cloud")
    await garden.apply(crd)
    await eventually(partial(garden.create, kind.new("other", "default", spec={"type": "other"})))
    await garden.create(kind.new("ours", "default", spec={"type": extension.name}))
    await extension.reaches("Required", "ExtensionObjectsExist", "default/ours")
    await garden.delete(kind, "ours", "default")
    await extension.reaches("Required", "NoExtensionObjects")
    await garden.delete(kinds.CRD, Key.of(crd).name)

    await extension.unregister()
    await extension.gone()
    assert [await extension.data(name) for name in ("kept", "stuck", "plain")] == [{}, None, None]
    assert not is_deleting(await garden.get(kinds.NAMESPACE, extension.namespace))


async def test_an_operator_that_is_killed_halfway(hostplane, garden, extension, other):
    """One extension is then removed without its chart and registration, and the other is installed after all."""
    job = kinds.Kind("batch/v1", "Job", "jobs")
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none.invalid/none"}]}
    hook = {"annotations": {"helm.sh/hook": "post-install"}}
    endless = job.new("endless", metadata=hook, spec={"suspend": True, "template": {"spec": pod}})
    for each in (extension, other):
        await each.deploy(chart(kinds.CLUSTER_ROLE.new(each.name), config_map("a"), endless))
        await each.register()
    for each in (extension, other):
        await eventually(partial(garden.find, job, "endless", each.namespace))

    operator = (await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid
    os.kill(operator, signal.SIGSTOP)
    try:
        await extension.unregister()
        for kind in (DEPLOYMENT, REGISTRATION):
            await garden.patch(kind, Key("", extension.name), {"metadata": {"finalizers": None}})
        await other.deploy(chart(config_map("a")))
    finally:
        os.kill(operator, signal.SIGKILL)

    await other.reaches("Installed", "InstallationSuccessful")
    await extension.gone()
    await becomes(partial(garden.find, kinds.CLUSTER_ROLE, other.name), None)
    assert await garden.find(kinds.CLUSTER_ROLE, extension.name) is None
    assert await garden.find(kinds.NAMESPACE, extension.namespace) is None


async def test_each_queue_has_metrics(hostplane, extension):
    await extension.deploy(b"no archive")
    await extension.register()
    await extension.reaches("Valid", "ChartCannotBeRendered")
    operator = (await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid
    port = psutil.Process(operator).cmdline()[-1]
    async with aiohttp.ClientSession() as session, session.get(f"http://127.0.0.1:{port}/metrics") as answer:
        metrics = dict(line.rsplit(" ", 1) for line in (await answer.text()).splitlines() if "extension-" in line)
    for queue in ("extension-installs", "extension-care"):
        assert metrics[f'hostplane_queue_workers{{queue="{queue}"}}'] == "20.0"
        assert f'hostplane_queue_depth{{queue="{queue}"}}' in metrics
    assert float(metrics['hostplane_reconcile_errors_total{queue="extension-installs"}']) >= 1


async def test_bad_input_starts_nothing(own_home, tmp_path):
    (tmp_path / "bad.tgz").write_text("text")
    for arguments, cause in [
        (("Bad", "--chart", SAMPLE), "not a valid name"),
        (("a", "--chart", tmp_path / "bad.tgz"), "not a whole gzipped tarball"),
        (("a", "--chart", tmp_path), "Chart.yaml"),
        (("a", "--chart", SAMPLE, "--clusters", "a b"), "not a label selector"),
    ]:
        result = await own_home.attempt("extension", "add", *arguments)
        assert (result.status, cause in result.err) == (2, True), result.err
    assert not list(own_home.home.glob("*"))

"""The cloud config changes while the controllers run."""

import json

from prometheus_client import REGISTRY

from hostplane.kube import kinds
from hostplane.kube.objects import Key, encode_secret
from tests.arm import login
from tests.cloud.stage import eventually, service

SECRET = "azure-cloud-provider"
FROM_SECRET = ("--enable-dynamic-reloading", "--cloud-config=", f"--cloud-config-secret-name={SECRET}")


def reloads(result):
    return REGISTRY.get_sample_value("hostplane_cloud_config_reloads_total", {"result": result}) or 0


def tags(stage):
    return [each.get("tags") for each in stage.arm.all("loadBalancers")]


async def put_secret(stage, text=None, **keys):
    data = encode_secret({"cloud-config": text or json.dumps(stage.arm.cloud_config(**keys))})
    await stage.kube.apply(kinds.SECRET.new(SECRET, "kube-system", data=data))


async def test_the_last_good_secret_stays_in_use(stage, caplog):
    await stage.populate()
    async with stage.running(*FROM_SECRET):
        await stage.event(SECRET, "CloudConfigRejected", "does not exist")
        await put_secret(stage, tags="edition=1")
        await stage.serve(service("web"))
        rejected = reloads("rejected")
        for change, reason in (
            ({"text": '{"aadClientSecret": "hunter2'}, "line 1"),
            ({"vmType": "mainframe"}, "vmType"),
            ({"multipleStandardLoadBalancerConfigurations": [{}]}, "multipleStandardLoadBalancerConfigurations"),
            ({"aadClientSecret": "hunter2"}, "stays in use"),
            ({"resourceGroup": "mistyped"}, "ResourceGroupNotFound"),
        ):
            before = reloads("rejected")
            await put_secret(stage, **change)
            await eventually(lambda before=before: reloads("rejected") > before)
            await stage.event(SECRET, "CloudConfigRejected", reason)
        await stage.kube.delete(kinds.SECRET, SECRET, "kube-system")
        await stage.event(
            SECRET, "CloudConfigRejected", f"stays in use: the Secret kube-system/{SECRET} does not exist"
        )
        assert reloads("rejected") >= rejected + 6
        assert REGISTRY.get_sample_value("hostplane_cloud_config_stale") == 1
        assert await stage.serve(service("meanwhile"))
        await put_secret(stage, tags="edition=2")
        await eventually(lambda: tags(stage) == [{"edition": "2"}])
        assert REGISTRY.get_sample_value("hostplane_cloud_config_stale") == 0
    assert "hunter2" not in caplog.text + str(await stage.kube.list_all(kinds.EVENT))


async def test_an_edit_that_changes_nothing_is_ignored(stage):
    await stage.populate()
    await put_secret(stage)
    async with stage.running(*FROM_SECRET):
        await stage.settle()
        applied, logins = reloads("applied"), len(stage.arm.login.attempts)
        await stage.kube.patch(kinds.SECRET, Key("kube-system", SECRET), {"metadata": {"labels": {"a": "b"}}})
        await put_secret(stage, "# a comment\n" + json.dumps(stage.arm.cloud_config(), indent=4))
        await stage.settle()
        await put_secret(stage, tags="a=b")
        await stage.event(SECRET, "CloudConfigReloaded")
        assert (reloads("applied"), len(stage.arm.login.attempts)) == (applied + 1, logins + 1)


async def test_a_file_is_followed_through_renames_and_symlink_swaps(stage):
    await stage.populate()
    async with stage.running("--enable-dynamic-reloading"):
        await stage.serve(service("web"))
        stage.arm.login.secrets[login.CLIENT_ID] = "rotated"
        stage.arm.login.revoke_tokens()
        stage.configure(aadClientSecret="rotated", tags="edition=2")
        await eventually(lambda: tags(stage) == [{"edition": "2"}])

        stage.cloud_conf.unlink()
        await stage.event("cloud-controller-manager", "CloudConfigRejected", "No such file")
        (stage.folder / "next").write_text(json.dumps({"disableCloudProvider": True}))
        applied = reloads("applied")
        stage.cloud_conf.symlink_to("next")
        await eventually(lambda: reloads("applied") > applied)
        await stage.put(service("parked"))
        stage.configure(aadClientSecret="rotated", tags="edition=3")
        await eventually(lambda: stage.ingress("parked"))
    assert {each["tags"]["edition"] for each in stage.arm.all("publicIPAddresses")} == {"3"}
    assert not any("parked" in str(each.body) and "'edition': '2'" in str(each.body) for each in stage.arm.log.writes)

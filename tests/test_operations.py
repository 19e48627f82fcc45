import re
from pathlib import Path

from tests.support.command import Hostplane

ROOT = Path(__file__).parents[1]


async def test_the_operator_serves_the_metrics_that_the_rules_and_the_dashboard_name(hostplane):
    async with hostplane.cluster(asleep=True):
        served = await hostplane.metrics()
    assert re.search(r'hostplane_cluster_ready\{cluster="default/test-\w+",reason="Asleep"\} 0', served)
    named = set(re.findall(r"hostplane_\w+", "".join(path.read_text() for path in (ROOT / "monitoring").iterdir())))
    assert {name for name in named if name not in served} == {"hostplane_cloud_config_stale"}


async def test_doctor_passes_a_sound_home_and_names_what_is_wrong_elsewhere(hostplane, bare_cluster, tmp_path):
    assert "ok       its operator runs" in await hostplane("doctor")
    (tmp_path / "file").touch()
    unusable = await Hostplane(tmp_path / "file/home").attempt("doctor")
    assert (unusable.status, "set HOSTPLANE_HOME to another folder" in unusable.out) == (1, True)
    empty = await Hostplane(tmp_path / "home", bare_cluster.kubeconfig).attempt("doctor")
    assert empty.status == 1
    assert all(words in empty.out for words in ("hostplane install", "no node is ready", "no default StorageClass"))

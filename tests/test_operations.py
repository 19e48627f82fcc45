import json
import re
from pathlib import Path

from hostplane import documents
from hostplane.programs import catalog, fetching
from tests.support.command import Hostplane
from tests.support.programs import run

ROOT = Path(__file__).parents[1]


async def test_promtool_accepts_the_rules_and_queries_whose_metrics_the_operator_serves(hostplane, tmp_path):
    prometheus = catalog.Package("prometheus", "2.34.0")
    await fetching.fetch(prometheus.name, prometheus.version, prometheus.folder, None)
    promtool, alerts = prometheus.folder / "bin/promtool", ROOT / "monitoring/alerts.yaml"
    dashboard = (ROOT / "monitoring/dashboard.json").read_text()
    queries = [{"record": "query", "expr": panel["targets"][0]["expr"]} for panel in json.loads(dashboard)["panels"]]
    (tmp_path / "queries.yaml").write_text(documents.dump({"groups": [{"name": "dashboard", "rules": queries}]}))
    assert (await run(promtool, "check", "rules", alerts, tmp_path / "queries.yaml")).count("SUCCESS") == 2

    async with hostplane.cluster(asleep=True):
        served = await hostplane.metrics()
    assert re.search(r'hostplane_cluster_ready\{cluster="default/test-\w+",reason="Asleep"\} 0', served)
    named = set(re.findall(r"hostplane_\w+", alerts.read_text() + dashboard))
    assert {name for name in named if name not in served} == {"hostplane_cloud_config_stale"}


async def test_doctor_passes_a_sound_home_and_names_what_is_wrong_elsewhere(hostplane, bare_cluster, tmp_path):
    assert "ok       its operator runs" in await hostplane("doctor")
    (tmp_path / "file").touch()
    unusable = await Hostplane(tmp_path / "file/home").attempt("doctor")
    assert (unusable.status, "set HOSTPLANE_HOME to another folder" in unusable.out) == (1, True)
    empty = await Hostplane(tmp_path / "home", bare_cluster.kubeconfig).attempt("doctor")
    assert empty.status == 1
    assert all(words in empty.out for words in ("hostplane install", "no node is ready", "no default StorageClass"))

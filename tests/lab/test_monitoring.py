"""Here because the lab's tools include promtool."""

import json

from hostplane import documents
from tests.lab.layout import ROOT
from tests.support.programs import run


async def test_promtool_accepts_the_rules_and_the_dashboards_queries(tmp_path):
    panels = json.loads((ROOT / "monitoring/dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel_{panel['id']}", "expr": panel["targets"][0]["expr"]} for panel in panels]
    (tmp_path / "queries.yaml").write_text(documents.dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    verdict = await run("promtool", "check", "rules", ROOT / "monitoring/alerts.yaml", tmp_path / "queries.yaml")
    assert verdict.count("SUCCESS") == 2

import asyncio

import pytest

from hostplane import documents
from hostplane.kube.config import Config
from hostplane.programs import helm


@pytest.fixture
def chart(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 1.0.0}")
    (tmp_path / "templates/echo.yaml").write_text(
        'kind: Echo\nsaid: {{ required "say something" .Values.say | toJson }}\nplace: {{ .Release.Namespace }}'
    )
    return str(tmp_path)


async def test_values_stay_text_and_ambient_settings_are_ignored(chart, monkeypatch):
    monkeypatch.setenv("HELM_NAMESPACE", "ambient")
    output = await helm.run("template", "--", "echo", chart, values={"say": "a,b={{ c }}\n$d"})
    assert documents.load_one(output.encode(), "") == {"kind": "Echo", "said": "a,b={{ c }}\n$d", "place": "default"}


async def test_a_failure_is_one_line_with_its_cause(chart):
    with pytest.raises(helm.HelmError, match=r"^helm: execution error at .*: say something$"):
        await helm.run("template", chart)


async def test_a_cluster_that_never_answers_ends_in_a_timeout():
    held = []
    async with await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1", 0) as server:
        access = Config(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}").kubeconfig("silent")
        with pytest.raises(helm.HelmError, match=r"did not finish in 0\.5s"):
            await helm.run("list", kubeconfig=access, timeout=0.5)
        for writer in held:
            writer.close()

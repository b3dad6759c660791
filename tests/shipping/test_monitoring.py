"""The files under docker/, with a real Prometheus."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import planted
import pytest
import serving
import yaml

DOCKER = Path(__file__).parents[2] / "docker"

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Prometheus"
)


@contextmanager
def scraping(server, folder):
    """Prometheus with the shipped configuration, but for its target and its pace."""
    configuration = yaml.safe_load((DOCKER / "prometheus.yml").read_text())
    configuration["global"]["scrape_interval"] = "200ms"
    configuration["rule_files"] = [str(DOCKER / name) for name in configuration["rule_files"]]
    configuration["scrape_configs"][0]["static_configs"] = [{"targets": [server.url[7:]]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def query(expression):
        with suppress(httpx.HTTPError):
            url, asked = f"http://{address}/api/v1/query", {"query": expression}
            body = httpx.get(url, params=asked, **serving.LOOPBACK).raise_for_status().json()
            return [each for each in body["data"]["result"] if each["value"][1] != "NaN"]
        return []

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    flags += ["--scrape.discovery-reload-interval=100ms"]
    command = ["prometheus", *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield query
        finally:
            process.terminate()


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_passes(check):
    assert subprocess.run(["promtool", *check.split()], cwd=DOCKER).returncode == 0


def test_every_dashboard_query_and_every_alerts_metric_has_data(tmp_path):
    panels = json.loads((DOCKER / "grafana" / "dashboard.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", t["expr"]) for panel in panels for t in panel["targets"]]
    queries += re.findall(r"(?<!:)\bmisgiving_\w+", (DOCKER / "alerts.yml").read_text())
    with (
        serving.serve(*planted.with_probe(tmp_path, skills={"facts": "knowledge"})) as server,
        scraping(server, tmp_path) as query,
    ):
        serving.wait_until(lambda: query("up == 1"))
        server.script("It is Oslo.")
        server.http.post("/v1/feedback", json={"id": server.chat().json()["id"], "correct": True})
        server.chat(correctness={"enabled": False}, max_tokens=1)
        server.chat(messages="x")
        serving.wait_until(lambda: query("sum(misgiving_request_errors_total) > 0"))
        assert [each for each in queries if not query(each)] == []

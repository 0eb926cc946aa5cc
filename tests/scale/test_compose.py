import json
import os
import subprocess

from tests.service.test_packaging import ROOT, needs


@needs("docker-compose")
def test_compose_accepts_the_file_whose_replicas_share_no_disk():
    command = ["docker-compose", "--file=deploy/compose.scale.yml", "config", "--format=json"]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"SEAWEED_SECRET": "secret"})
    services = json.loads(output)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert "volumes" not in services["api"] | services["learner"]
    assert services["api"]["environment"]["LIVECTR_STORE"] == services["learner"]["environment"]["LIVECTR_STORE"]

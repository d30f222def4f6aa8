import re
import subprocess
import sys


def test_the_reference_page_loads_only_from_this_server(server):
    page = server.client.get("/docs").text
    assets = re.findall(r'(?:src|href)="(?!data:)(.*?)"', page)
    assert len(assets) == 2
    for asset in assets:
        assert asset.startswith("/")
        assert server.client.get(asset).status_code == 200


def test_generated_requests_get_the_documented_answers(server, tmp_path):
    job_id = server.submit()
    # With no worker, `wait=0` gives the documented 503 at once.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        parameters = {{ job_id = "{job_id}", wait = 0 }}
        [checks]
        not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]
        """
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    options = {
        "--header": f"Authorization: Bearer {server.token}",
        "--checks": f"{checks},response_schema_conformance",
        "--phases": "fuzzing",
        "--max-examples": "6",
        "--seed": "1",
        "--exclude-operation-id-regex": "follow_events|delete_job",
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += [f"{name}={value}" for name, value in options.items()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 100

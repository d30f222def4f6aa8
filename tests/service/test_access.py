import json
import logging
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from rewardsmith.core.logs import JsonFormatter, job_context, redact
from rewardsmith.core.settings import Settings
from rewardsmith.service.tokens import access_token
from tests.stack import TOKEN, wait_until


@pytest.fixture
def visitor(server):
    with httpx2.Client(base_url=server.url, trust_env=False, verify=False) as client:
        yield client


def test_every_route_but_healthz_needs_the_token(server, visitor):
    paths = visitor.get("/openapi.json").json()["paths"]
    assert visitor.get("/healthz").status_code == 200
    del paths["/healthz"]
    for path, methods in (paths | {"/": ["get"]}).items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wr\xf6ng".encode("latin-1")}):
                response = visitor.request(method, re.sub("{.*?}", "x", path), headers=headers)
                assert response.status_code == 401, (method, path)


def test_the_link_becomes_a_cookie_that_is_not_the_token(server, visitor):
    response = visitor.get("/jobs/abc", params={"token": server.token, "tab": "code"})
    assert (response.status_code, response.headers["Location"]) == (303, "/jobs/abc?tab=code")
    cookie = response.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert server.token not in cookie
    assert visitor.get("/api/v1/jobs").status_code == 200


def test_behind_a_tls_proxy_the_cookie_never_travels_in_the_clear(api):
    def cookie(**headers):
        link, headers = f"http://testserver/?token={TOKEN}", headers | {"Authorization": ""}
        return api.get(link, headers=headers, follow_redirects=False).headers["Set-Cookie"]

    assert "Secure" in cookie(**{"X-Forwarded-Proto": "https"})
    assert "Secure" not in cookie()
    api.cookies.clear()


def test_signing_in_stays_on_this_server(server, visitor):
    response = visitor.get(f"{server.url}//elsewhere/", params={"token": server.token})
    assert response.headers["Location"] == "/elsewhere/"


@pytest.mark.parametrize(
    ("method", "headers", "allowed"),
    [
        ("POST", {"Sec-Fetch-Site": "same-origin"}, True),
        ("POST", {"Origin": "{url}"}, True),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, True),
        ("POST", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, False),
        ("POST", {"Sec-Fetch-Site": "same-site"}, False),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, False),
        ("POST", {"Origin": "http://127.0.0.1:1"}, False),
        ("POST", {"Origin": "null"}, False),
        ("POST", {}, False),
    ],
)
def test_the_cookie_serves_only_our_own_pages(server, visitor, method, headers, allowed):
    visitor.get("/", params={"token": server.token})
    path = f"/api/v1/jobs/{server.submit()}" + "/cancel" * (method == "POST")
    headers = {name: value.format(url=server.url) for name, value in headers.items()}
    assert visitor.request(method, path, headers=headers).status_code == (200 if allowed else 403)


def test_the_log_names_the_job_and_never_the_token(server, visitor):
    visitor.get("/", params={"token": server.token})
    job_id = server.submit()
    log = wait_until(lambda: job_id in (text := server.log.read_text()) and text)
    records = [json.loads(line) for line in log.splitlines() if job_id in line]
    assert (records[0]["job_id"], records[0]["status"]) == (job_id, 202)
    assert server.token not in log


def test_keys_and_passwords_are_masked_in_messages_and_tracebacks():
    key, url = "sk-not-a-real-key", "postgresql://lab:p%40s[s/word@db/lab"
    error = ValueError("db refused p@s[s/word")
    record = logging.makeLogRecord({"msg": f"sent {key}", "exc_info": (ValueError, error, None)})
    record.levelname = "ERROR"
    with job_context("job-1"):
        line = JsonFormatter(Settings(anthropic_api_key=key, database_url=url)).format(record)
    fields = json.loads(line)
    assert (fields["message"], fields["job_id"]) == ("sent ***", "job-1")
    assert fields["exception"] == "ValueError: db refused ***"


@pytest.mark.parametrize(
    "setting",
    [
        {"anthropic_api_key": "top-secret\r\n"},
        {"openai_base_url": "https://lab:top-secret@proxy/v1"},
        {"artifacts_url": "sftp://lab:top-secret@store/rewards"},
        {"database_url": "postgresql://db/lab?user=lab&password=top-secret&sslmode=require"},
    ],
)
def test_a_secret_is_masked_however_it_was_set(setting):
    assert redact("sent 'top-secret'", Settings(**setting)) == "sent '***'"


def test_a_token_pasted_with_its_line_end_is_the_same_token():
    assert access_token(Settings(token="pasted-token\r\n")) == "pasted-token"


def test_simultaneous_first_starts_agree_on_a_private_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(access_token, [Settings(home=tmp_path, token=None)] * 8))
    assert tokens == {(tmp_path / "token").read_text()}
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600

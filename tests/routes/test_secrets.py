"""Keys, headers and proxies: where they go, and where they must not."""

import base64
import http.server
import json
import os
import ssl
import subprocess
import sys
import threading
import traceback
from urllib.parse import quote

import pytest
from aiohttp import web

from evalpact.errors import InputError
from tests.support import dialects
from tests.support.commands import ROOT
from tests.support.dialects import Said
from tests.support.programs import program
from tests.support.routes import Client, answering, both_ways, every_api, recording
from tests.support.servers import serve

KEY = 'sk-made/up+"key"-0123456789'
TOKEN = "tenant-made-up-token"
NAMED = {"api_key_env": "ROUTE_KEY", "headers_env": {"X-Tenant": "ROUTE_TENANT"}}
NOWHERE = "http://127.0.0.1:9/v1"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("ROUTE_KEY", KEY)
    monkeypatch.setenv("ROUTE_TENANT", f"Bearer {TOKEN}")
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def all_of(failure):
    return "".join([*traceback.format_exception(failure), repr(failure), repr(failure.raw)])


@every_api
def test_the_key_and_the_extra_headers_are_sent(api):
    with answering(api, False, Said("42")) as (url, seen):
        Client(url, api, headers={"user-agent": "mine"}, **NAMED).send()
    headers = seen[0].headers
    assert (headers["Authorization"], headers["X-Tenant"]) == (f"Bearer {KEY}", f"Bearer {TOKEN}")
    assert headers.getall("User-Agent") == ["mine"]
    assert headers.get("x-api-key") == (KEY if api == "anthropic-messages" else None)


@pytest.mark.parametrize(("given", "sent"), [(None, "2023-06-01"), ("2026-10-21", "2026-10-21")])
def test_the_anthropic_version_is_the_one_in_the_resolved_contract(given, sent):
    with answering("anthropic-messages", False, Said("42")) as (url, seen):
        client = Client(url, "anthropic-messages", api_version=given)
        client.send()
    assert seen[0].headers["anthropic-version"] == sent
    assert client.contract.resolved["route"]["api_version"] == sent


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (None, "is not set"),
        ("", "is empty"),
        (f"{KEY}\n", "line break"),
        (f"{KEY}\r\nX-Other: 1", "line break"),
        (f" {KEY}", "space"),
        (f"\ufeff{KEY}", "not printable ASCII"),
    ],
)
def test_an_unusable_key_is_named_and_not_shown(monkeypatch, value, complaint):
    monkeypatch.delenv("ROUTE_KEY") if value is None else monkeypatch.setenv("ROUTE_KEY", value)
    with pytest.raises(InputError, match=f"ROUTE_KEY.*{complaint}") as caught:
        Client(NOWHERE, **NAMED).build()
    assert "0123456789" not in str(caught.value)


@pytest.mark.parametrize("headers", [{"X-A": "1\nX-B: 2"}, {"X A": "1"}, {"Content-Length": "1"}])
def test_a_header_that_would_break_the_request_is_refused(headers):
    with pytest.raises(InputError, match="cannot be sent"):
        Client(NOWHERE, headers=headers).build()


@pytest.mark.parametrize("name", ["Authorization", "x-api-key", "API-KEY"])
def test_a_contract_may_not_hold_a_key_in_a_plain_header(name):
    with pytest.raises(InputError, match="headers_env"):
        Client(NOWHERE, headers={name: "anything"})


@pytest.mark.parametrize(
    "echo",
    [
        json.dumps({"error": {"message": f"Bad key {KEY} for {TOKEN}"}}),
        json.dumps({"error": {"message": json.dumps({"key": KEY}).replace("/", "\\/")}}),
        json.dumps({"error": "bad", KEY: [TOKEN]}).replace("+", "\\u002B"),
        json.dumps({"cut": KEY}).replace("+", "\\u002B")[:-1],
        f"<a href='?key={quote(KEY, safe='')}'>",
        *("x" * (length - 20) + KEY for length in (600, 16_384, 32_768)),
    ],
    ids=lambda echo: echo[:20],
)
@pytest.mark.parametrize("status", [200, 401])
def test_a_secret_that_an_error_echoes_is_masked(status, echo):
    with recording(lambda _: web.Response(status=status, text=echo)) as (url, _):
        failure = Client(url, **NAMED).failure()
    assert "made" not in all_of(failure)
    assert failure.__context__ is None


def test_a_secret_in_a_reply_that_is_not_http_is_not_quoted():
    def answer(request):
        request.transport.write(f"HTTP/1.1 200 OK\r\nbad header {KEY}\r\n\r\n".encode())
        return web.Response()

    with recording(answer) as (url, _):
        failure = Client(url, **NAMED).failure()
    assert failure.code == "route.malformed-reply"
    assert "made" not in all_of(failure)


@every_api
@both_ways
def test_a_secret_that_a_reply_echoes_is_masked_though_it_comes_in_pieces(api, stream):
    said = Said(f"It is {KEY}.", (("a", "f", json.dumps({"key": KEY})),), reasoning=TOKEN)
    with answering(api, stream, said) as (url, _):
        reply = Client(url, api, stream=stream, **NAMED).send()
    assert reply.message.text == "It is [secret]."
    assert json.loads(reply.message.calls[0].arguments) == {"key": "[secret]"}
    assert "made" not in repr([reply, reply.raw, reply.message.wire])


def test_a_short_placeholder_key_is_masked_in_errors_but_changes_no_answer(monkeypatch):
    monkeypatch.setenv("ROUTE_KEY", "none")
    with answering("openai-chat", False, Said("none")) as (url, _):
        assert Client(url, **NAMED).send().message.text == "none"
    with recording(lambda _: web.Response(status=401, text="none is nonetheless bad")) as (url, _):
        assert "HTTP 401: [secret] is nonetheless bad" in Client(url, **NAMED).failure().detail


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_no_redirect_is_followed(status):
    async def use(route):
        await route.facts()
        return await route.send(client.request())

    with (
        answering("openai-chat", False, Said("42")) as (other, reached),
        recording(lambda _: web.Response(status=status, headers={"Location": other})) as (url, _),
    ):
        client = Client(url, **NAMED)
        with pytest.raises(Exception, match=f"route.redirect: HTTP {status}: moved to {other}"):
            client.run(use)
    assert reached == []


@pytest.fixture
def is_remote(monkeypatch):
    """Have the route take the test's own server for one on another machine."""
    monkeypatch.setattr("evalpact_runner.routes._address.is_loopback", lambda _: False)


def through_proxy(monkeypatch, no_proxy=""):
    with (
        answering("openai-chat", False, Said("direct")) as (url, _),
        answering("openai-chat", False, Said("proxied")) as (proxy, seen),
    ):
        monkeypatch.setenv(
            "HTTP_PROXY", proxy.replace("//", "//me:pass%2Fword@").removesuffix("/v1")
        )
        monkeypatch.setenv("NO_PROXY", no_proxy)
        return Client(url).send().message.text, seen


def test_the_proxy_of_the_environment_is_used_with_its_password(monkeypatch, is_remote):
    text, seen = through_proxy(monkeypatch)
    assert text == "proxied"
    password = seen[0].headers["Proxy-Authorization"].removeprefix("Basic ")
    assert base64.b64decode(password) == b"me:pass/word"


def test_a_host_in_no_proxy_is_reached_directly(monkeypatch, is_remote):
    assert through_proxy(monkeypatch, no_proxy="127.0.0.1") == ("direct", [])


def test_loopback_is_reached_directly(monkeypatch):
    assert through_proxy(monkeypatch) == ("direct", [])


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, is_remote):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:password@127.0.0.1:9")
    with pytest.raises(InputError, match="not an HTTP proxy") as caught:
        Client(NOWHERE).build()
    assert "password" not in str(caught.value)


@pytest.mark.parametrize(("status", "code"), [(407, "route.auth"), (502, "route.unreachable")])
def test_a_proxy_that_refuses_a_tunnel_is_named_and_sees_no_key(
    monkeypatch, is_remote, status, code
):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            seen.append(str(self.headers))
            self.send_error(status)

    seen = []
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"me:made-up@127.0.0.1:{proxy.server_port}")
        failure = Client(f"https://127.0.0.1:{proxy.server_port}/v1", **NAMED).failure()
    assert (failure.code, "through the proxy" in failure.detail) == (code, True)
    assert (len(seen), "made" in seen[0] + all_of(failure)) == (1, False)


def test_a_server_gets_the_key_over_tls_only_once_its_certificate_is_trusted(tmp_path):
    async def answer(request):
        keys.append(request.headers["Authorization"])
        return web.json_response(dialects.whole("openai-chat", Said("42")))

    keys, pem = [], tmp_path / "server.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", pem, "-out", pem], check=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    with serve(answer, tls) as url:
        failure = Client(url, **NAMED).failure()
        assert (failure.transient, "SSL_CERT_FILE" in failure.detail, keys) == (False, True, [])
        script = f"from tests.support.routes import Client; Client({url!r}, **{NAMED}).send()"
        trusting = os.environ | {"SSL_CERT_FILE": str(pem)}
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=trusting, check=True)
    assert keys == [f"Bearer {KEY}"]


def test_https_to_a_plain_server_is_named():
    with answering("openai-chat", False, Said("42")) as (url, _):
        failure = Client(url.replace("http", "https")).failure()
    assert (failure.transient, "http://" in failure.detail) == (False, True)


def test_a_refusal_says_which_key_was_sent_or_that_none_was():
    with recording(lambda _: web.Response(status=401)) as (url, _):
        assert Client(url, **NAMED).failure().detail == "HTTP 401 (the key came from ROUTE_KEY)"
        assert Client(url).failure().detail == "HTTP 401 (route.api_key_env is not set)"


def test_no_cookie_passes_from_one_request_to_the_next():
    async def twice(route):
        return [await route.send(client.request()) for _ in range(2)]

    document, cookie = dialects.whole("openai-chat", Said("42")), {"Set-Cookie": "a=1"}
    with recording(lambda _: web.json_response(document, headers=cookie)) as (url, seen):
        client = Client(url.replace("127.0.0.1", "localhost"))
        client.run(twice)
    assert "Cookie" not in seen[1].headers

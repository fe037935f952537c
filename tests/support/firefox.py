"""Firefox, driven over WebDriver BiDi, which needs no driver program."""

import asyncio
import json
import subprocess
import time
from contextlib import contextmanager

import aiohttp

from tests.support.programs import program

_PREFERENCES = {
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "network.dns.disabled": True,  # It can then look up no host.
}
_SECONDS = 40


def _wait_for(ask):
    deadline = time.monotonic() + _SECONDS
    while not (answer := ask()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return answer


class Tab:
    def __init__(self, run, socket):
        self._run, self._socket, self._sent = run, socket, 0
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._sent += 1
        self._run(self._socket.send_json({"id": self._sent, "method": method, "params": params}))
        while True:
            answer = self._run(self._socket.receive_json(timeout=_SECONDS))
            if answer.get("id") == self._sent:
                assert answer["type"] == "success", answer
                return answer["result"]

    def _evaluate(self, expression):
        target = {"context": self._context}
        found = self._send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        return found.get("result", {})

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", context=self._context, wait="complete")

    def travel(self, delta):
        """Back is -1, and Forward is 1."""
        self._send("browsingContext.traverseHistory", context=self._context, delta=delta)

    def click(self, selector):
        """With the mouse, since Back skips the entries that no person's action led to."""
        found = f"document.querySelector({json.dumps(selector)})"
        self._evaluate(f"{found}.scrollIntoView({{block: 'center'}})")
        origin = {"type": "element", "element": {"sharedId": self._evaluate(found)["sharedId"]}}
        moves = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        moves += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        actions = [{"type": "pointer", "id": "mouse", "actions": moves}]
        self._send("input.performActions", context=self._context, actions=actions)

    def expect(self, expression, value):
        _wait_for(lambda: self._evaluate(expression).get("value") == value)
        assert self._evaluate(expression).get("value") == value


@contextmanager
def firefox(profile):
    """A tab of a headless Firefox, which keeps its profile in that folder."""
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program("firefox-esr"), "--headless", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    told = profile / "WebDriverBiDiServer.json"

    async def connect(port):
        session = aiohttp.ClientSession()
        return session, await session.ws_connect(f"ws://127.0.0.1:{port}/session")

    with subprocess.Popen([*command, "--remote-debugging-port=0"], **quiet) as process:
        try:
            assert _wait_for(lambda: told.exists() and told.read_text()), "Firefox did not start"
            with asyncio.Runner() as runner:
                session, socket = runner.run(connect(json.loads(told.read_text())["ws_port"]))
                try:
                    yield Tab(runner.run, socket)
                finally:
                    runner.run(session.close())
        finally:
            process.terminate()

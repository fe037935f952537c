import json
import shutil
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import urlopen

import psutil
import pytest

from tests.support.browser import viewed
from tests.support.bundles import start
from tests.support.commands import call

pytestmark = pytest.mark.xdist_group("chromium")  # For the bundles that it shares.


def get(url, path, host=None):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request(
        "GET", urlsplit(url).path.rstrip("/") + path, headers={"Host": host} if host else {}
    )
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_a_zip_is_served_on_loopback_alone_until_ctrl_c(pages, tmp_path):
    archive = shutil.make_archive(tmp_path / "sent", "zip", pages["good"].parent)
    with start("view", archive) as process:
        try:
            url = process.stdout.readline().strip()
            assert [c.laddr.ip for c in psutil.Process(process.pid).net_connections()] == [
                "127.0.0.1"
            ]
            assert "The answer is 3." in get(url, "/1/trial?task=q3&trial=0")[1]
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert process.stderr.read().endswith("Ctrl-C stops the server\n")


def test_another_host_and_any_other_path_are_refused(pages):
    with viewed(pages["good"].parent) as url:
        for host in ("example.test", "127.0.0.1.example.test", "localhost:1@example.test"):
            assert get(url, "/", host)[0] == get(url, "/1/rows", host)[0] == 403
        assert get(url, "/", "localhost:8000")[0] == 200
        for path in ("/2/", "/0/", "/1/run.json", "/1/../run.json"):
            assert get(url, path)[0] == 404
        for query in ("task=q1&trial=1", "task=q1&trial=-1", "task=none&trial=0", ""):
            assert json.loads(get(url, f"/1/trial?{query}")[1]) is None


def test_every_path_needs_the_token_and_no_referrer_carries_it(pages):
    with viewed(pages["good"].parent) as url, viewed(pages["good"].parent.parent) as history:
        assert urlsplit(url).path != urlsplit(history).path
        for served, paths in (
            (url, ("/", "/alive", "/version", "/1/", "/1/rows", "/1/trial?task=q1&trial=0")),
            (history, ("/", "/version", "/tasks?contract=test", "/task?contract=test&task=q1")),
        ):
            root = f"http://{urlsplit(served).netloc}"
            for path in paths:
                assert get(served, path)[0] == 200
                for wrong in (root, served[:-2], f"{root}/{'0' * 32}"):
                    status, said = get(wrong, path)
                    assert status == 403 and urlsplit(served).path.strip("/") not in said
            with urlopen(served) as response:
                assert response.headers["Referrer-Policy"] == "no-referrer"


def test_damage_found_later_is_told_and_the_server_goes_on(pages, tmp_path):
    copy = shutil.copytree(pages["good"].parent, tmp_path / "copy")
    with viewed(copy) as url:
        (copy / "traces.jsonl").write_text("")
        status, said = get(url, "/1/trial?task=q1&trial=0")
        assert status == 409 and "traces.jsonl has fewer lines" in said
        assert get(url, "/")[0] == 200


def test_a_port_in_use_and_a_folder_that_is_no_bundle_get_a_fix(pages, tmp_path):
    with viewed(pages["good"].parent) as url:
        busy = call("view", pages["good"].parent, "--port", urlsplit(url).port, status=2)
    assert "leave out --port" in busy.stderr
    assert "is not a bundle" in call("view", tmp_path, status=2).stderr

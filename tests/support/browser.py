"""What the tests of pages share."""

import threading
from contextlib import contextmanager

from evalpact_runner.api.comparing import comparison_of
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page.server import Viewer

MARKUP = '</script></title><img src=x onerror="window.broken=1">\'"{{ 7 * 7 }}&#%'


def words(page, selector):
    return " ".join(page.inner_text(selector).split())


@contextmanager
def viewed(*folders):
    """The address at which `evalpact view` serves them."""
    with Viewer(
        0, list(map(StoredBundle, folders)), comparison_of if folders[1:] else None
    ) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{viewer.server_port}/"
        viewer.shutdown()

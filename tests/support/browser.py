"""What the tests of pages share."""

import threading
from contextlib import contextmanager

from evalpact_runner.api.viewing import viewer_of

MARKUP = '</script></title><img src=x onerror="window.broken=1">\'"{{ 7 * 7 }}&#%'


def words(page, selector):
    return " ".join(page.inner_text(selector).split())


@contextmanager
def viewed(*folders, port=0):
    """The address at which `evalpact view` serves them."""
    with viewer_of(folders, port, print) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield viewer.url
        finally:
            viewer.shutdown()

"""How a result shows itself, at a prompt and in a notebook."""

import html
import re

from evalpact_runner.api.wording import as_calls
from evalpact_runner.report.printable import printable

_MORE = re.compile(r"(?<=see )--json|--json(?= lists)")


class Printed:
    """A result that prints as its command does."""

    __slots__ = ()

    def text(self) -> str:
        """What the command prints."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return printable(_MORE.sub("to_json()", as_calls(self.text())))

    def _repr_html_(self) -> str:
        # The classes keep a notebook from setting what lies between two dollar signs as math.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'

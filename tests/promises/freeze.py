"""Make the bundles that stand for a release. Run it with that release's checkout:

    PYTHONPATH=RELEASE:RELEASE/validator:RELEASE/reference_runner \\
        python tests/promises/freeze.py tests/promises/rules-N

Each zip holds `bundle/` and, for a run, the `contract.toml` that it was made from.
`version.json` says which code made them.
"""

import json
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import patch

# By their bare names, since the package `tests` is the release's.
import cases
import team_cases

from evalpact_runner.bundle import provenance
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.run import execute

RELEASE = Path(execute.__file__).parents[3]


def version():
    """From the checkout that is imported, which need not be the package that is installed."""
    project = tomllib.loads((RELEASE / "pyproject.toml").read_text())["project"]
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=RELEASE, text=True).strip()
    return {"commit": commit, "package": project["version"], "grading_rules": GRADING_RULES}


def anonymous(stack):
    """Keep this machine's name, folders and packages out of the bundles."""
    host = provenance.host() | {"name": "localhost", "os": "Linux"}
    versions, head = {"evalpact": version()["package"]}, execute.new_run_header

    def placeless(*given, **known):
        return head(*given, **known | {"source": "contract/contract.toml"})

    stack.enter_context(patch.object(provenance, "host", lambda: host))
    stack.enter_context(patch.object(provenance, "versions", lambda: versions))
    stack.enter_context(patch.object(execute, "new_run_header", placeless))


def pack(bundle, archive):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as zipped:
        for path in sorted(filter(Path.is_file, bundle.rglob("*"))):
            zipped.write(path, "bundle" / path.relative_to(bundle))
        if (contract := Path(f"{bundle}-source/contract.toml")).exists():
            zipped.write(contract, contract.name)


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ExitStack() as stack:
        stack.enter_context(patch.dict("os.environ", XDG_STATE_HOME=scratch))
        anonymous(stack)
        for make in (*team_cases.CASES, *cases.CASES):
            make()
        for head in Path().glob("*/run.json"):
            pack(head.parent, out / f"{head.parent}.zip")
    (out / "version.json").write_text(json.dumps(version(), indent=2) + "\n")

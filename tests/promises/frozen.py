"""The bundles that released versions made, and copies of them to change."""

import json
import zipfile
from pathlib import Path

from tests.support.bundles import reseal

HERE = Path(__file__).parent
BUNDLES = sorted((int(path.parent.name[6:]), path.stem) for path in HERE.glob("rules-*/*.zip"))
"""Each one's version of the grading rules, and its name."""


def archive(name, rules=1):
    return HERE / f"rules-{rules}" / f"{name}.zip"


def unpacked(name, into, rules=1):
    with zipfile.ZipFile(archive(name, rules)) as zipped:
        zipped.extractall(into / name)
    return into / name / "bundle"


def edit(bundle, name, change, summary=True):
    """Change one JSON file as a careful forger would."""
    document = json.loads((bundle / name).read_text())
    change(document)
    (bundle / name).write_text(json.dumps(document))
    reseal(bundle, summary)

"""The bundles that released versions made, and copies of them to change."""

import json
import zipfile
from pathlib import Path

from tests.support.bundles import reseal

FOLDER = Path(__file__).with_name("rules-1")
NAMES = sorted(path.stem for path in FOLDER.glob("*.zip"))


def unpacked(name, into):
    with zipfile.ZipFile(FOLDER / f"{name}.zip") as zipped:
        zipped.extractall(into / name)
    return into / name / "bundle"


def edit(bundle, name, change, summary=True):
    """Change one JSON file as a careful forger would."""
    document = json.loads((bundle / name).read_text())
    change(document)
    (bundle / name).write_text(json.dumps(document))
    reseal(bundle, summary)

"""Which of the host's files a sandbox sees."""

import os
import shutil
import site
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evalpact import resources
from evalpact.contract.types import Contract
from evalpact_runner.sandbox.jobs import NotStarted

SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_PYTHONS = ("python3", "python")
_ETC = ("alternatives", "ld.so.*", "fonts", "java*", "python3*", "libreoffice", "mime.types")


def find_programs(names: Sequence[str]) -> dict[str, Path]:
    """By name. Python is the runner's own, and has its virtual environment only if it is named."""
    found = dict.fromkeys(_PYTHONS, Path(sys.executable).resolve())
    for name in names:
        if "/" in name and not name.startswith("/"):
            raise NotStarted(f"the program {name} must be an absolute path, or a name on the PATH")
        if (path := sys.executable if name in _PYTHONS else shutil.which(name)) is None:
            raise NotStarted(f"the program {name} is not on the PATH")
        here = Path(path).parent.resolve() / Path(path).name
        # A virtual environment's Python is a link, and must be called by that name.
        real = here if (here.parent.parent / "pyvenv.cfg").exists() else here.resolve()
        found |= dict.fromkeys(_PYTHONS if Path(name).name in _PYTHONS else [here.name], real)
    return found


def shown(programs: Iterable[Path]) -> set[Path]:
    paths = {Path("/", name) for name in SYSTEM}
    paths.update(path for pattern in _ETC for path in Path("/etc").glob(pattern))
    for program in programs:
        paths.update(_installation(program))
    return {path for path in paths if path.exists()}


def _installation(program: Path) -> Iterator[Path]:
    prefix = program.parent.parent
    if (prefix / "pyvenv.cfg").exists():
        yield prefix
        python = prefix / "bin" / "python"
        while python.is_symlink():
            python = python.parent / python.readlink()
            if not python.is_relative_to(prefix):
                yield from (python, *_libraries(python))
    else:
        yield from (program, *_libraries(program))


def _libraries(program: Path) -> list[Path]:
    installed = program.parent.name == "bin"
    return [program.parent.parent / name for name in ("lib", "lib64") if installed]


def private(contract: Contract, named: Iterable[Path]) -> set[Path]:
    """What must be covered up, if it lies inside a folder that is shown."""
    paths = {contract.root, contract.source, contract.source.parent, Path.cwd(), Path.home()}
    paths.update(contract.root / name for name in contract.inputs)
    paths.update((Path(tempfile.gettempdir()), resources.EXAMPLES.parent))
    if sys.prefix != sys.base_prefix:
        paths.add(Path(sys.prefix))
    if not any(map(_may_use_base_packages, named)):
        # Or a score would depend on what happens to be installed, which may include a data set.
        paths.update(map(Path, site.getsitepackages([sys.base_prefix])))
    return {path.resolve() for path in paths if os.access(path, os.F_OK)}


def _may_use_base_packages(program: Path) -> bool:
    if (settings := program.parent.parent / "pyvenv.cfg").exists():
        return b"include-system-site-packages = true" in settings.read_bytes()
    return program.is_relative_to(Path(sys.base_prefix).resolve())


def layers(shown: set[Path], private: set[Path]) -> list[tuple[Path, bool]]:
    """The mounts that give this view, outermost first, each with whether it shows or covers."""
    visible: dict[Path, bool] = {}
    for path in sorted(shown | private, key=lambda path: (len(path.parts), path)):
        above = next((visible[parent] for parent in path.parents if parent in visible), False)
        if (path in shown) != above:
            visible[path] = not above
    return list(visible.items())

"""One task's folder as a task of ours, with its files, or with the reason that it cannot run."""

import math
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path

from attrs import define, field

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.sandbox.rootfs.tree import digest
from evalpact_runner.suites.harbor.dockerfile import DOWNLOADS, BuiltImage, read_image

MAX_TEXT_BYTES = 4 * 2**20
TESTS_S = 600
COMMAND_S = 3600
"""For a task that sets the agent no time limit."""
_DEFAULT_LIMITS = {"memory_mib": 2**24, "disk_mib": 10240, "processes": 1024}
"""Harbor sets no limit on memory unless a task does. This is the most that a contract takes."""
_FROM_HOST = re.compile(r"\$\{(\w+)(:-(.*))?\}")
_ROOT_USER = (None, 0, "0", "root", "0:0", "root:root")

Files = dict[str, str | Path]


@define
class Roots:
    folder: Path | None
    _digests: dict[str, str] = field(factory=dict)

    def pinned(self, image: str) -> Json | None:
        """The keys of a setup for this task's or image's root folder, if there is one."""
        name = folder_name(image)
        if not (name and self.folder and (self.folder / name).is_dir()):
            return None
        if name not in self._digests:
            self._digests[name] = digest((self.folder / name).resolve())
        return {"root": name, "sha256": self._digests[name]}


def folder_name(image: str) -> str:
    return re.sub(r"^\W|[^\w.-]", "_", image, flags=re.ASCII)


def read_task(folder: Path, name: str, roots: Roots) -> tuple[Json, Files]:
    try:
        return _read(folder, name, roots)
    except (ValueError, TypeError, AttributeError, RecursionError, OSError) as error:
        fix = "mend the task, or leave its folder out"
        raise InputError(f"the task in {folder} cannot be read: {error}", fix) from None


def _read(folder: Path, name: str, roots: Roots) -> tuple[Json, Files]:
    config = tomllib.loads(_text(folder / "task.toml"))
    for table in ("environment", "agent", "verifier", "solution", "metadata"):
        if not isinstance(config.get(table, {}), dict):
            raise ValueError(f"in task.toml, {table} must be a table")
    environment = config.get("environment", {})
    if config.get("steps"):
        return {"id": name, "prompt": name, "unsupported": "it has several steps"}, {}
    task = {"id": name, "prompt": _instruction(folder), "tags": _tags(config)}
    dockerfile = folder / "environment/Dockerfile"
    image = (
        read_image(_text(dockerfile), dockerfile.parent) if dockerfile.exists() else BuiltImage()
    )
    built = roots.pinned(name) or roots.pinned(environment.get("docker_image", ""))
    root = built or (None if image.obstacle else roots.pinned(image.base))
    if reason := next(_lacks(folder, config, image), None if root else _no_root(image)):
        return task | {"unsupported": reason}, {}
    assert root
    seconds = _seconds(config.get("agent", {}))
    setup = root | {
        "workdir": environment.get("workdir") or image.workdir,
        "env": image.env | _variables(environment),
        "limits": _limits(environment) | {"timeout_s": seconds or COMMAND_S},
    }
    gold, files = _gold(folder, name, config)
    if not built:
        setup["script"] = "\n".join(image.steps)
        context = _under(dockerfile.parent, image.copied, f"files/{name}/context")
        task["files"] = [f"files/{name}/context"] if context else []
        files |= context
    return task | ({"timeout_s": seconds} if seconds else {}) | {
        "setup": setup,
        "gold": gold,
    }, files


def _text(path: Path) -> str:
    if not path.is_file() or path.is_symlink():
        raise ValueError(f"it has no plain file {path.name}")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path.name} is larger than {MAX_TEXT_BYTES >> 20} MiB")
    return path.read_text(encoding="utf-8-sig")


def _instruction(folder: Path) -> str:
    """Less the opening comments that mark a benchmark's text, which Harbor also leaves out."""
    canary = r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+\s*"
    return re.sub(canary, "", _text(folder / "instruction.md"), flags=re.IGNORECASE)


def _seconds(table: Json) -> float | None:
    match table.get("timeout_sec"):
        case None:
            return None
        case int(seconds) | float(seconds) if 0 < seconds < math.inf:
            return seconds
    raise ValueError("a timeout_sec is not a number above 0")


def _tags(config: Json) -> list[str]:
    about = config.get("metadata", {})
    return [f"{key}:{about[key]}" for key in ("category", "difficulty") if about.get(key)]


def _lacks(folder: Path, config: Json, image: BuiltImage) -> Iterator[str]:
    environment, agent, verifier, solution = (
        config.get(name, {}) for name in ("environment", "agent", "verifier", "solution")
    )
    modes = {table.get("network_mode") for table in (environment, agent, verifier)} - {None}
    if environment.get("gpus") or environment.get("tpu"):
        yield f"it needs a {'GPU' if environment.get('gpus') else 'TPU'}"
    if environment.get("os", "linux") != "linux":
        yield f"it needs {environment['os']}"
    # "public" is Harbor's default, which `harbor init` writes out, so it shows no need.
    if environment.get("allow_internet") or modes - {"no-network", "public"}:
        yield "it needs the network"
    mode = verifier.get("network_mode") or environment.get("network_mode")
    is_offline = environment.get("allow_internet") is False or mode == "no-network"
    if not is_offline and (found := DOWNLOADS.search(_text(folder / "tests/test.sh"))):
        yield f"it needs the network: its tests download with {found[1].split()[0]}"
    if any((folder / "environment").glob("docker-compose.y*ml")) or environment.get("mcp_servers"):
        yield "it needs other containers or MCP servers"
    if environment.get("healthcheck"):
        yield "it needs a service that its image starts"
    if verifier.get("environment_mode") == "separate" or "environment" in verifier:
        yield "its tests need an image of their own"
    users = (table.get("user", image.user) for table in (agent, verifier))
    if any(user not in _ROOT_USER for user in users):
        yield "it needs a user other than root"
    for table in (environment, verifier, solution):
        for value in table.get("env", {}).values():
            if (wanted := _FROM_HOST.fullmatch(value)) and not wanted[2]:
                yield f"it needs {wanted[1]} from the host"


def _no_root(image: BuiltImage) -> str:
    if image.obstacle or not image.base:
        why = f"its Dockerfile {image.obstacle}" if image.obstacle else "it names a built image"
        return f"it needs its built image in --roots, under the task's name: {why}"
    return f"it needs its base image in --roots, as {folder_name(image.base)}"


def _variables(table: Json) -> dict[str, str]:
    """No variable of the host enters a sandbox, so each takes its default."""
    return {
        name: found[3] if (found := _FROM_HOST.fullmatch(value)) else value
        for name, value in table.get("env", {}).items()
    }


def _limits(environment: Json) -> Json:
    limits = dict(_DEFAULT_LIMITS)
    for ours, theirs in (("memory_mib", "memory"), ("disk_mib", "storage")):
        if size := environment.get(f"{theirs}_mb"):
            limits[ours] = int(size)
        elif size := str(environment.get(theirs, "")).strip().upper():
            if size[-1] not in "KMG":
                raise ValueError(f"its {theirs} is not a size such as 2G")
            limits[ours] = int(float(size[:-1]) * 1024.0 ** ("KMG".index(size[-1]) - 1))
    return limits


def _gold(folder: Path, name: str, config: Json) -> tuple[Json, Files]:
    verifier, place = config.get("verifier", {}), f"gold/{name}"
    seconds = _seconds(verifier) or TESTS_S
    tests = {"folder": f"{place}/tests", "timeout_s": seconds, "env": _variables(verifier)}
    files = _under(folder, {folder / "tests"}, place)
    # In Φ-Bench's tasks of speed the solution is the zero of the scale, so it is no reference.
    is_zero = "ref_speedup" in config.get("primary_metric", {})
    if is_zero or not (folder / "solution/solve.sh").is_file():
        return {"tests": tests}, files
    files |= _under(folder, {folder / "solution"}, place)
    # Its other solutions apply a patch that lies beside task.toml.
    files = _under(folder, set(folder.glob("*.patch")), f"{place}/solution") | files
    variables = [f"{k}={v}" for k, v in _variables(config.get("solution", {})).items()]
    script = shlex.join(["env", *variables, "bash", "/solution/solve.sh"])
    if _text(folder / "solution/solve.sh").startswith("#!"):
        script = shlex.join(["env", *variables, "/solution/solve.sh"])
    return {"tests": tests, "solution": script, "solution_files": f"{place}/solution"}, files


def _under(top: Path, paths: set[Path], place: str) -> Files:
    """Each file at or under the paths, by its new name. None may lead out of `top`."""
    found: Files = {}
    for path in sorted({inner for each in paths for inner in (each, *each.rglob("*"))}):
        if not path.resolve().is_relative_to(top.resolve()):
            raise ValueError(f"{path.relative_to(top)} is a link that leads out of {top.name}")
        if path.is_file():
            found[f"{place}/{path.relative_to(top)}"] = path
    return found

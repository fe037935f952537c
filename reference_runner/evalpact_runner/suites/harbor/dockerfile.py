"""Reading a Dockerfile: its variables and folder, and its steps as a script for its base image."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attrs import define, field

from evalpact_runner.sandbox.rootfs.session import ENV

DOWNLOADS = re.compile(
    r"^[^#\n]*?\b((?:apt(?:-get)?|apk|dnf|yum|conda|pip3?|npm|cargo|uv) +(?:-\S+ +)*"
    r"(?:install|update|add|sync|ci)\b(?!.*--no-index)|uvx\b"
    r"|(?:curl|wget|git clone)(?= [^\n|;&]*https?://(?!localhost|127\.|0\.0\.0\.0|\$)))",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"\\\$|\$(\w+)|\$\{(\w+)(?::?([-+])([^}]*))?\}")
_HEREDOC = re.compile(r"""(?<!<)<<-?(["']?)([A-Za-z_]\w*)\1""")
_NO_EFFECT = {
    "CMD",
    "ENTRYPOINT",
    "EXPOSE",
    "HEALTHCHECK",
    "LABEL",
    "MAINTAINER",
    "STOPSIGNAL",
    "VOLUME",
}


@define
class BuiltImage:
    base: str = ""
    env: dict[str, str] = field(factory=dict)
    arguments: dict[str, str] = field(factory=dict)
    workdir: str = "/"
    user: str = "root"
    steps: list[str] = field(factory=list)
    """Lines of a script that finds the copied files in /kit/files/context."""
    copied: set[Path] = field(factory=set)
    obstacle: str | None = None
    """Why the steps cannot be carried out without a container engine."""

    def expand(self, text: str) -> str:
        known = {"PATH": ENV["PATH"], **self.arguments, **self.env}

        def value(found: re.Match[str]) -> str:
            held = known.get(found[1] or found[2], "")
            if found[3]:
                return held or found[4] if found[3] == "-" else held and found[4]
            return "$" if found[0] == "\\$" else held

        return _VARIABLE.sub(value, text)

    def refuse(self, why: str) -> None:
        self.obstacle = self.obstacle or why


def read_image(text: str, context: Path) -> BuiltImage:
    image = BuiltImage()
    for word, rest in _instructions(text):
        if word == "FROM":
            base = next(part for part in [*image.expand(rest).split(), ""] if part[:2] != "--")
            if image.base:
                kept = image if base.isidentifier() and not image.obstacle else BuiltImage()
                image = BuiltImage(
                    env=kept.env, workdir=kept.workdir, obstacle="has several stages"
                )
            image.base = base
        elif word in ("ENV", "ARG"):
            (image.env if word == "ENV" else image.arguments).update(_pairs(image, word, rest))
        elif word == "WORKDIR":
            image.workdir = posixpath.join(image.workdir, image.expand(rest).strip("\"'"))
            image.steps.append(f"mkdir -p {shlex.quote(image.workdir)}")
        elif word == "USER":
            image.user = image.expand(rest)
        elif word == "RUN":
            _run(image, rest)
        elif word == "COPY" and not _HEREDOC.search(rest):
            _copy(image, [image.expand(part) for part in _words(rest)], context)
        elif word not in _NO_EFFECT:
            image.refuse(f"uses {word}")
    return image


def _instructions(text: str) -> Iterator[tuple[str, str]]:
    lines, held = iter(text.splitlines()), ""
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if line.rstrip().endswith("\\"):
            held += line.rstrip()[:-1]
            continue
        word, rest = [*(held + line).split(None, 1), ""][:2]
        held = ""
        for _, end in _HEREDOC.findall(rest) if word.upper() in ("RUN", "COPY", "ADD") else ():
            for inner in lines:
                rest += f"\n{inner}"
                if inner.strip() == end:
                    break
        yield word.upper(), rest.strip()


def _words(rest: str) -> list[str]:
    flags, _, listed = rest.partition("[")
    with suppress(ValueError):
        return [*flags.split(), *map(str, json.loads(f"[{listed}"))]
    return shlex.split(rest)


def _pairs(image: BuiltImage, word: str, rest: str) -> dict[str, str]:
    name, value = [*rest.split(None, 1), "", ""][:2]
    if word == "ENV" and "=" not in name:
        return {name: image.expand(value).strip('"')}
    # Nothing is expanded within single quotes.
    rest = re.sub(r"='[^']*'", lambda found: found[0].replace("$", "\\$"), rest)
    pairs = (each.partition("=") for each in shlex.split(rest))
    return {name: image.expand(value) for name, is_set, value in pairs if is_set}


def _run(image: BuiltImage, rest: str) -> None:
    if rest.startswith("["):
        with suppress(ValueError):
            rest = shlex.join(map(str, json.loads(rest)))
    if found := DOWNLOADS.search(rest):
        image.refuse(f"downloads with {found[1].split()[0]}")
    elif rest.startswith("--") or re.match(r"<<.*\n#!", rest):
        image.refuse("uses an option of RUN")
    elif rest.startswith("<<"):
        rest = "\n".join(rest.splitlines()[1:-1])
    # The script has the image's last variables, and a step must have those of its own place.
    variables = [f"{k}={v}" for k, v in {**ENV, **image.arguments, **image.env}.items()]
    step = shlex.join(["env", "-i", *variables, "/bin/sh", "-c", rest])
    image.steps.append(f"cd {shlex.quote(image.workdir)}; {step}")


def _copy(image: BuiltImage, words: list[str], context: Path) -> None:
    flags = dict(word.partition("=")[::2] for word in words if word.startswith("--"))
    *patterns, target = [word for word in words if not word.startswith("--")]
    if other := flags.keys() - {"--chown", "--chmod", "--link"}:
        return image.refuse(f"uses COPY {min(other)}")
    if (context / ".dockerignore").exists():
        return image.refuse("has a .dockerignore")
    into_folder = target.endswith(("/", "/.")) or target == "."
    target = posixpath.normpath(posixpath.join(image.workdir, target))
    for pattern in (posixpath.normpath(pattern).lstrip("/") or "." for pattern in patterns):
        sources = [context] if pattern == "." else sorted(context.glob(pattern))
        if not sources or not all(s.resolve().is_relative_to(context.resolve()) for s in sources):
            return image.refuse(f"copies {pattern}, which is not in environment/")
        for source in sources:
            image.steps += _copying(source, context, target, into_folder, flags.get("--chmod"))
            image.copied.add(source)
    return None


def _copying(
    source: Path, context: Path, target: str, into_folder: bool, mode: str | None
) -> list[str]:
    given = f"/kit/files/context/{source.relative_to(context)}"
    folder = target if into_folder or source.is_dir() else posixpath.dirname(target)
    steps = [["mkdir", "-p", folder]]
    if source.is_file():
        steps.append(["cp", given, target])
    elif any(path.is_file() for path in source.rglob("*")):
        steps.append(["cp", "-R", f"{given}/.", target])
    # A bundle keeps neither modes nor empty folders, so the script holds them.
    inside = sorted(source.rglob("*")) if source.is_dir() else [source]
    for path in inside:
        name = source.name if into_folder and source.is_file() else path.relative_to(source)
        place = posixpath.normpath(posixpath.join(target, name))
        if path.is_dir() and not any(path.iterdir()):
            steps.append(["mkdir", "-p", place])
        elif path.is_file() and (mode or path.stat().st_mode & 0o100):
            steps.append(["chmod", mode or "755", place])
    return [shlex.join(step) for step in steps]

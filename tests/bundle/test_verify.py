import json
import shutil
import subprocess
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.bundle.verify import verify
from tests.support.bundles import SHIP, SHIP_TASK, reseal, rewrite, run_orders, snapshot
from tests.support.commands import call, call_json, write_contract
from tests.support.programs import program
from tests.support.servers import mock_route, script


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    tasks = [SHIP_TASK, SHIP_TASK | {"id": "idle", "prompt": "Send off number seventeen."}]
    moves = {"order 17": [[SHIP], "Done."], "seventeen": ["No."]}
    return run_orders(tmp_path_factory.mktemp("sealed"), script(moves), tasks=tasks).bundle


@pytest.fixture
def bundle(sealed, tmp_path):
    return shutil.copytree(sealed, tmp_path / "copy")


def problems(bundle):
    return " ".join(call_json("verify", bundle, status=1)["problems"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_changing_adding_or_removing_any_file_fails(sealed, data):
    path = data.draw(st.sampled_from(sorted(p for p in sealed.rglob("*") if p.is_file())))
    kind = data.draw(st.sampled_from(["flip", "insert", "cut", "remove", "add"]))
    content = path.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    added = path.with_name(data.draw(st.sampled_from([".hidden", "extra.json", "a b"])))
    try:
        match kind:
            case "flip":
                flipped = content[at] ^ data.draw(st.integers(1, 255))
                path.write_bytes(content[:at] + bytes([flipped]) + content[at + 1 :])
            case "insert":
                path.write_bytes(content[:at] + b" " + content[at:])
            case "cut":
                path.write_bytes(content[:at])
            case "remove":
                path.unlink()
            case "add":
                added.touch()
        assert not verify(sealed).verified
    finally:
        added.unlink(missing_ok=True)
        path.write_bytes(content)
    assert verify(sealed).verified


def test_a_quoted_digest_catches_a_bundle_that_was_sealed_again(bundle):
    digest = call_json("verify", bundle)["digest"]
    assert digest in call("verify", bundle, "--digest", digest.upper()).stdout
    (bundle / "report.html").write_text("<p>All passed.</p>")
    reseal(bundle)
    assert call_json("verify", bundle)["verified"]
    assert "the digest is" in call("verify", bundle, "--digest", digest, status=1).stdout


def both(bundle, change):
    for name in ("trials.jsonl", "traces.jsonl"):
        rewrite(bundle / name, change)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def drop_the_failing_task(bundle):
    for name in ("trials.jsonl", "traces.jsonl", "planned.jsonl"):
        rewrite(
            bundle / name, lambda rows: rows.remove(next(r for r in rows if r["task"] == "idle"))
        )
    edit(bundle / "run.json", '"planned": 2', '"planned": 1')


def set_aside(rows):
    failed = next(row for row in rows if row["task"] == "idle")
    failed |= {"outcome": "unsupported", "score": None}
    failed |= {"cause": "route.unsupported", "component": "route"}


def set_aside_in_the_preflight_too(bundle):
    rewrite(bundle / "trials.jsonl", set_aside)
    why = '"idle": {"cause": "route.unsupported", "detail": "too long"}'
    edit(bundle / "preflight.json", '"set_aside": {', '"set_aside": {' + why)


def run_the_models_failure_again(bundle):
    (bundle / "second-pass").mkdir()
    for name in ("trials.jsonl", "traces.jsonl"):
        shutil.copy(bundle / name, bundle / "second-pass")


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (lambda b: both(b, lambda rows: rows.append(rows[0])), "a second record"),
        (lambda b: both(b, lambda rows: rows.append(rows[0] | {"attempt": 2})), "a second record"),
        (lambda b: both(b, lambda rows: rows[0].update(task="other")), "not planned"),
        (lambda b: rewrite(b / "trials.jsonl", lambda r: r[0].update(score=2)), "its schema"),
        (lambda b: rewrite(b / "trials.jsonl", set_aside), "did not set its task aside"),
        (lambda b: rewrite(b / "traces.jsonl", list.pop), "differ in length"),
        (lambda b: edit(b / "summary.json", '"score": 0.5', '"score": 0.9'), "does not follow"),
        (lambda b: edit(b / "contract.json", '"max_steps": 8', '"max_steps": 2'), "the budget"),
        (lambda b: edit(next(b.rglob("world.sql")), "c-204", "c-205"), "the environment"),
        (lambda b: shutil.rmtree(b / "blobs"), "is missing"),
        (lambda b: edit(next((b / "blobs").iterdir()), "List", "Hide"), "its name"),
        (lambda b: edit(b / "trials.jsonl", 'sed","cause":null', 'sed","cause":"x"'), "x at its"),
        (set_aside_in_the_preflight_too, "does not allow"),
        (run_the_models_failure_again, "the route did not fail"),
        (drop_the_failing_task, "does not list the contract's tasks"),
    ],
)
def test_recomputed_hashes_do_not_hide_an_inconsistent_bundle(bundle, forge, words):
    forge(bundle)
    reseal(bundle, summary=False)
    assert words in problems(bundle)


def test_a_newer_bundle_is_refused(bundle):
    for name in ("run.json", "manifest.json"):
        edit(bundle / name, '"format": 1', '"format": 2')
    for command in ("verify", "report", "replay", "resume"):
        assert "newer evalpact" in call(command, bundle, status=2).stderr


def test_a_link_in_a_bundle_is_refused(bundle, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (bundle / "inputs" / "link").symlink_to(tmp_path / "private.txt")
    assert "is a link" in problems(bundle)
    assert "is a link" in call("replay", bundle, status=2).stderr


def test_a_contract_cannot_name_a_file_outside_its_bundle(bundle, tmp_path):
    (tmp_path / "outside.sql").write_text("CREATE TABLE orders (id);")
    contract = json.loads((bundle / "contract.json").read_text())
    contract["environment"]["setup"] = str(tmp_path / "outside.sql")
    (bundle / "contract.json").write_text(json.dumps(contract))
    reseal(bundle)
    assert "outside.sql" in problems(bundle)
    assert "outside.sql" in call("replay", bundle, status=2).stderr


@pytest.mark.parametrize(
    ("name", "size", "words"),
    [("../escaped.txt", 1, "leads out"), ("zeros", 2**27, "would unpack to")],
)
def test_an_unsafe_or_oversized_zip_is_refused(bundle, tmp_path, name, size, words):
    zipped = shutil.make_archive(tmp_path / "sent", "zip", bundle)
    with zipfile.ZipFile(zipped, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(size))
    assert words in call("report", zipped, status=2).stderr


@pytest.mark.parametrize("name", ["run.json", "trials.jsonl", "planned.jsonl", "contract.json"])
@pytest.mark.parametrize("content", ["", "[]\n", "{}\n", "{\n", "null\n"])
def test_a_damaged_unsealed_bundle_gives_a_message(bundle, name, content):
    (bundle / "manifest.json").unlink()
    (bundle / name).write_text(content)
    assert "manifest.json is missing" in problems(bundle)
    if (name, content) != ("trials.jsonl", ""):
        assert call("replay", bundle, status=2).stderr.startswith("error")


def test_the_manifest_can_be_signed_with_an_ssh_key(bundle, tmp_path):
    keygen, key, signature = program("ssh-keygen"), tmp_path / "key", tmp_path / "bundle.sig"
    subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "allowed").write_text(f"lab@example.org {key.with_suffix('.pub').read_text()}")

    def on_manifest(*arguments):
        manifest = (bundle / "manifest.json").read_bytes()
        command = [keygen, "-Y", *arguments, "-n", "evalpact"]
        return subprocess.run(command, input=manifest, capture_output=True, check=False)

    signature.write_bytes(on_manifest("sign", "-f", key).stdout)
    check = ("verify", "-f", tmp_path / "allowed", "-I", "lab@example.org", "-s", signature)
    assert on_manifest(*check).returncode == 0
    (bundle / "report.html").write_text("edited")
    reseal(bundle)
    assert on_manifest(*check).returncode != 0


@pytest.mark.parametrize(("factor", "status"), [(1 + 1e-13, 0), (1 + 1e-6, 1)])
def test_only_a_platforms_last_digits_may_differ_in_the_summary(bundle, factor, status):
    summary = json.loads((bundle / "summary.json").read_text())
    summary["interval"][0] *= factor
    (bundle / "summary.json").write_text(json.dumps(summary))
    reseal(bundle, summary=False)
    assert call_json("verify", bundle, status=status)["verified"] is not bool(status)


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_zip_from_any_system_opens_and_its_programs_can_run(bundle, tmp_path, separator):
    next(bundle.rglob("world.sql")).chmod(0o755)
    with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
        archive.writestr(".DS_Store", "beside the bundle")
        for path in bundle.rglob("*"):
            name = path.relative_to(tmp_path).as_posix()
            if path.is_file():
                archive.write(path, name.replace("/", separator))
    assert verify(tmp_path / "sent.zip").verified
    with open_bundle(tmp_path / "sent.zip") as opened:
        runnable = [p.name for p in snapshot(opened.folder) if p.stat().st_mode & 0o100]
    assert runnable == ["world.sql"]


def test_changed_line_ends_are_named_as_the_cause(bundle):
    for path, content in snapshot(bundle).items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert "line ends" in problems(bundle)


@pytest.mark.parametrize(
    "command", [["regrade"], ["run"], ["adjudicate", "export"], ["export", "--public"]]
)
def test_nothing_is_written_inside_a_bundle(bundle, command):
    before = snapshot(bundle)
    assert "inside" in call(*command, bundle, "--out", bundle / "a" / "b", status=2).stderr
    assert snapshot(bundle) == before


def test_a_contracts_folder_may_hold_a_manifest_of_its_own(tmp_path):
    with mock_route() as route:
        write_contract(tmp_path, route.url)
        (tmp_path / "manifest.json").write_text('{"dataset": "sums"}')
        assert call_json("run", tmp_path, "--out", tmp_path / "out")["score"] == 1

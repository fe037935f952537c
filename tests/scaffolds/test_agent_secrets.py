"""No secret of an agent's reaches a bundle. Each one here is made up as the test runs."""

import base64
import html
import json
import random
import string
from urllib.parse import parse_qs, quote, quote_plus

import pytest

from evalpact import load
from evalpact.contract.masking import Masker
from evalpact.contract.secret_shapes import in_text
from tests.scaffolds.test_own_program import contract, run
from tests.support import service
from tests.support.commands import call, call_json
from tests.support.servers import scripted_route


def made_up(seed, length=32):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def files_with(bundle, *values):
    files = (path for path in bundle.rglob("*") if path.is_file())
    return [p.name for p in files if any(value.encode() in p.read_bytes() for value in values)]


def test_a_secret_in_its_files_is_left_out_and_the_bundle_still_replays(tmp_path):
    key, search = made_up(1), "planted-search-1"
    code = f"""KEY = "{"-".join(("sk", "proj", key))}"
search = json.load(open("config.json"))["search_api_key"]
print(ask(f"{{sys.argv[1]}} {{KEY}} {{search}}"))"""
    ran = run(tmp_path, code, files={"config.json": json.dumps({"search_api_key": search})})
    assert ran.trial["outcome"] == "passed"
    assert key in ran.route.bodies[-1]["messages"][0]["content"]
    assert files_with(ran.bundle, key, search) == []
    (warning,) = load(tmp_path / "own").warnings
    assert "config.json with the secrets left out" in warning.message
    call("verify", ran.bundle)
    assert call_json("replay", ran.bundle)["identical"]
    for name in ("agent.py", "config.json"):
        (tmp_path / "own" / name).unlink()
    assert call_json("replay", ran.bundle)["identical"]


def test_a_bundles_agent_gets_its_secrets_back_from_the_users_file(tmp_path):
    key = made_up(2)
    code = f"TOKEN = '{key}'\nassert len(TOKEN) == 32\nprint(ask(sys.argv[1]))"
    ran = run(tmp_path, code)
    (tmp_path / "own/agent.py").write_text(f"TOKEN = '{key}'\nraise SystemExit(1)")
    assert files_with(ran.bundle, key) == []
    assert call_json("replay", ran.bundle)["identical"]


def test_what_it_logs_or_sends_is_masked_whatever_its_name(tmp_path, monkeypatch):
    pat, hook, odd, fetched = (made_up(seed) for seed in range(3, 7))
    monkeypatch.setenv("GITHUB_PAT", pat)
    monkeypatch.setenv("ALERTS", f"https://chat.example/services/T1/{hook}")
    code = f"""known = [os.environ["GITHUB_PAT"], os.environ["ALERTS"], open(".env").read()]
print(known, "Bearer", "".join({list(fetched)!r}), file=sys.stderr)
print(ask(sys.argv[1] + json.dumps(known)))"""
    env = f'DB_PASSWORD="purple monkey/dish wäsher"\nMAPS={odd} # for routes'
    ran = run(tmp_path, code, files={".env": env})
    assert files_with(ran.bundle, pat, hook, odd, fetched, "monkey") == []
    assert call_json("replay", ran.bundle)["identical"]


def test_the_answer_is_graded_before_it_is_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "planted-4821")
    task = {"gold": {"answer": "4821"}}
    code = "ask('Hi.'); print(os.environ['SHOP_TOKEN'])"
    checks = [{"kind": "contains"}]
    ran = run(tmp_path, code, task=task, grader={"checks": checks})
    assert ran.trial["outcome"] == "passed"
    assert files_with(ran.bundle, "planted-4821") == []
    assert call_json("regrade", ran.bundle, "--out", tmp_path / "same")["score"] == 1
    other = ("--set", "grader.checks[0].name=other", "--out", tmp_path / "other")
    call("regrade", ran.bundle, *other, status=2)
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("role", ["judge", "user"])
def test_no_other_model_is_sent_its_secrets(tmp_path, monkeypatch, role):
    monkeypatch.setenv("SHOP_TOKEN", token := made_up(22))
    code = "ask(sys.argv[1]); print('Unsure, with', os.environ['SHOP_TOKEN'])"
    with scripted_route(lambda body: None) as side:
        own = {
            "model": {"id": "side", "max_output_tokens": 99},
            "route": {"api": "openai-chat", "base_url": side.url},
        }
        if role == "judge":
            ran = run(tmp_path, code, grader={"checks": [{"kind": "exact"}], "judge": own})
        else:
            user = own | {"kind": "model", "max_turns": 1}
            task = {"user": {"context": "Ask again."}}
            ran = run(tmp_path, code, task=task, environment={"user": user})
    assert "Unsure, with [secret]" in json.dumps(side.bodies)
    assert token not in json.dumps(side.bodies)
    assert call_json("replay", ran.bundle)["identical"]


def test_secrets_are_found_in_the_folders_below_the_agents(tmp_path):
    values = [made_up(20), "planted-word-and-3", made_up(21)]
    files = {
        "conf/prod.yaml": f"search:\n  api_key: {values[0]}",
        ".streamlit/secrets.toml": f'password = "{values[1]}"',
        "app/api/.env": f"TOKEN={values[2]}",
    }
    code = f"""known = [open(name[::-1]).read() for name in {[name[::-1] for name in files]}]
print(ask(sys.argv[1] + str(known)))"""
    ran = run(tmp_path, code, files=files)
    assert all(value in json.dumps(ran.route.bodies) for value in values)
    assert files_with(ran.bundle, *values) == []


@pytest.mark.parametrize(
    "escape",
    [
        json.dumps,
        lambda text: json.dumps(json.dumps(text).replace("/", "\\/")),
        quote_plus,
        lambda text: quote(quote(text, safe="")),
        repr,
        lambda text: repr(text.encode()),
        html.escape,
        *(lambda t, n=n: base64.b64encode(("u" * n + t).encode()).decode() for n in range(3)),
    ],
)
def test_a_value_is_masked_in_any_escaping(escape):
    value = 'one "two" <3 & it\'s/für\\me?'
    masked = Masker([value], lambda _: False).masked(escape(value))
    assert len(masked.replace("[secret]", "")) <= 8 < len(escape(value))


@pytest.mark.parametrize(
    "code",
    [
        'client = OpenAI(api_key=settings.api_key, base_url="http://localhost:8000/v1")',
        'key = "customer_name"; token = "<|endoftext|>"; api_key_env = "OPENAI_API_KEY"',
        'model = "Qwen/Qwen2.5-Coder-32B-Instruct"; name = "ChatCompletionMessageToolCall"',
        'url = f"https://api.example/v1?key={key}"; fields = ["password", "date_of_birth_utc"]',
    ],
)
def test_ordinary_code_holds_no_secret(code):
    assert list(in_text(code, is_code=True)) == []


def test_a_secret_in_the_contracts_own_variables_is_refused(tmp_path):
    path = contract(tmp_path, "", scaffold={"env": {"GITHUB_PAT": made_up(7)}})
    said = call("validate", path, status=2).output
    assert "looks like a secret" in said
    assert made_up(7) not in said


def test_a_services_url_takes_its_secret_from_a_variable(tmp_path, monkeypatch):
    code = made_up(8) + "/=="
    monkeypatch.setenv("FUNCTION_CODE", code)
    with service.adder() as server:
        written = service.contract(tmp_path, f"{server.url}/chat?code={quote_plus(code)}")
        said = call("run", written, "--out", tmp_path / "run", status=2).output
        assert "scaffold.query_env" in said
        assert made_up(8) not in said
        named = {"query_env": {"code": "FUNCTION_CODE"}}
        path = service.contract(tmp_path, f"{server.url}/chat?v=1", scaffold=named)
        assert call_json("run", path, "--out", tmp_path / "run")["score"] == 1
    assert parse_qs(server.seen[-1][0].partition("?")[2]) == {"v": ["1"], "code": [code]}
    assert files_with(tmp_path / "run", made_up(8)) == []
    assert call_json("replay", tmp_path / "run")["identical"]

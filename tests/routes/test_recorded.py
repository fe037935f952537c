"""A recorded reply is derived again from its raw form alone."""

import json
import subprocess
import sys

import pytest
from attrs import evolve

from evalpact.rig import Failure, Message, Reply
from evalpact_runner.routes.recorded import reread
from tests.support import dialects
from tests.support.dialects import Said
from tests.support.routes import Client, answering, both_ways, every_api, reply_to

SAID = Said("Looking.", (("a", "get_order", '{"id": 7}'), ("a", "f", "{}")), "Hm.")
REQUEST = Client("http://127.0.0.1:9/v1").request()


@every_api
@both_ways
def test_the_raw_form_alone_gives_the_same_reply(api, stream):
    live = reply_to(api, stream, SAID)
    stored = Reply(Message("assistant", "edited"), raw=json.loads(json.dumps(live.raw)))
    assert reread(api, stored, REQUEST) == live


def test_what_only_the_transport_saw_is_kept():
    with answering("openai-chat", False, SAID) as (url, _):
        live = Client(url, stream=True).send()
    assert len(live.defects) == 2
    assert reread("openai-chat", live, REQUEST) == live


@every_api
@pytest.mark.parametrize("raw", [None, "text", {}])
def test_a_raw_form_that_is_no_reply_fails(api, raw):
    with pytest.raises(Failure, match=r"route\.malformed-reply"):
        reread(api, evolve(reply_to(api, False, SAID), raw=raw), REQUEST)


def test_a_third_partys_reply_stands_as_recorded():
    recorded = Reply(Message("assistant", "42"), raw="its own")
    assert reread("mine:build", recorded, REQUEST) is recorded


def test_an_embedded_reply_needs_no_local_extra():
    script = f"""
import sys
sys.modules.update(mistralrs=None, huggingface_hub=None)
from evalpact.rig import Reply
from evalpact_runner.routes.recorded import reread
raw = {dialects.whole("openai-chat", Said("42"))!r}
print(reread("embedded", Reply(None, raw=raw), None).message.text)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "42\n"

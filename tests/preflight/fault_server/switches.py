"""A switch is a function that changes one stage of a request's way through the server."""

SWITCHES = {}

GATE = "gate"
"""Before the count: it may refuse the request, or change what the model will see."""
ANSWER = "answer"
"""It changes what the model wrote, before the cap applies."""
ENVELOPE = "envelope"
"""After the cap: it changes the answer's labels and counts."""
WIRE = "wire"
"""It changes the JSON of a Chat Completions reply."""
STREAM = "stream"
"""It changes the chunks of a Chat Completions stream."""


def switch(stage):
    def register(function):
        SWITCHES[function.__name__.replace("_", "-")] = (stage, function)
        return function

    return register


class Refusal(Exception):
    def __init__(self, status, message, headers=None, body=None, **fields):
        self.status = status
        self.headers = headers
        self.body = body or {"error": {"message": message} | fields}

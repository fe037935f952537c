"""Agents written as generators, to play the model on a scripted route."""

import json


def agent(plans):
    """A `play` function from {a task's prompt: a generator function}.

    The generator yields `(tool, arguments)` and gets the result, parsed if it is JSON, or yields
    text and gets the user's reply. It starts again for each request, so trials may run at once.
    """

    def play(body):
        messages = [each for each in body["messages"] if each["role"] in ("user", "tool")]
        if not (messages and "tools" in body and (plan := plans.get(str(messages[0]["content"])))):
            return None
        moves = plan()
        try:
            move = next(moves)
            for message in messages[1:]:
                text = message["content"]
                move = moves.send(json.loads(text) if text.startswith(("[", "{")) else text)
        except StopIteration:
            return "That is all. <DONE>"
        return move if isinstance(move, str) else [move]

    return play

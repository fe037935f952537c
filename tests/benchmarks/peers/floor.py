"""The least that any harness must do: send the requests, and append each reply to a file.

python floor.py URL TASKS OUT CONCURRENCY [TOOL]
"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def main(url, tasks, out, concurrency, tool=None):
    offered = {"tools": [{"type": "function", "function": json.loads(tool)}]} if tool else {}

    async def trials(session, lines, replies):
        for line in lines:
            messages = [{"role": "user", "content": json.loads(line)["prompt"]}]
            while True:
                body = {"model": "mock", "messages": messages, "max_tokens": 64, **offered}
                async with session.post(f"{url}/chat/completions", json=body) as response:
                    reply = await response.read()
                replies.write(reply + b"\n")
                message = json.loads(reply)["choices"][0]["message"]
                if not (calls := message.get("tool_calls")):
                    break
                result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": '[{"n":1}]'}
                messages += [message, result]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        with Path(tasks).open() as lines, Path(out).open("ab") as replies:
            await asyncio.gather(
                *(trials(session, lines, replies) for _ in range(int(concurrency)))
            )


asyncio.run(main(*sys.argv[1:]))

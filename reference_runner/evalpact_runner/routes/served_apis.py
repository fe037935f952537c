"""Whether a server has an API, by its answer to an empty request, which costs nothing."""

import aiohttp
from yarl import URL

from evalpact_runner.routes._address import proxy_for, under

_PATHS = {"openai-responses": "responses", "anthropic-messages": "messages"}
_PATIENCE_S = 10


async def serves(base_url: str, api: str) -> bool | None:
    """None if its answer does not show. No key is sent."""
    try:
        url = under(URL(base_url), _PATHS[api])
        async with aiohttp.request(
            "POST",
            url,
            json={},
            proxy=proxy_for(url),
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(_PATIENCE_S),
        ) as response:
            status = response.status
    except (aiohttp.ClientError, OSError, ValueError):
        return None
    if status in (404, 405, 501):
        return False
    return True if status in (400, 422) else None

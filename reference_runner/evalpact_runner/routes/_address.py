"""Where an HTTP route's requests go, and the headers that they carry."""

import re
import urllib.request

from attrs import field, frozen
from multidict import CIMultiDict
from yarl import URL

from evalpact.contract.digests import is_loopback
from evalpact.errors import InputError
from evalpact.rig import Forwarded
from evalpact_runner.routes._secrets import secret
from evalpact_runner.routes.wire import Api

PORT = "{{port}}"
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_AT_THE_ROOT = ("tokenize", "detokenize", "tokenizer_info", "apply-template")
"""vLLM and llama.cpp serve these beside `/v1`."""
_FRAMING = ("content-length", "transfer-encoding", "connection")


@frozen(kw_only=True)
class HttpOptions:
    base_url: str
    api_key_env: str | None = None
    headers: dict[str, str] = field(factory=dict)
    headers_env: dict[str, str] = field(factory=dict)
    requests_per_minute: float | None = None
    launch: tuple[str, ...] = ()
    start_timeout_s: float | None = None


def base_url(options: HttpOptions) -> URL:
    try:
        url = URL(options.base_url)
        if not url.host or url.scheme not in ("http", "https") or url.user or url.password:
            raise ValueError("it needs http or https, a host, and no credentials")
        url.host.encode("idna")
    except ValueError as error:
        raise InputError(
            f"route.base_url is not usable: {error}", "write it like http://127.0.0.1:8000/v1"
        ) from None
    is_told = any(PORT in word for word in options.launch)
    if url.explicit_port == 0 and not (is_told and _is_local(url)):
        raise InputError(
            f"port 0 in route.base_url needs a loopback host, and {PORT} in route.launch",
            f"pass {PORT} to the server's port option, or name a port in route.base_url",
        )
    return url


def under(base: URL, path: str) -> URL:
    """A path below the base. The query stays, since Azure has its API version there."""
    return base.with_path(f"{base.raw_path.rstrip('/')}/{path}", encoded=True, keep_query=True)


def headers_for(api: Api, options: HttpOptions) -> tuple[CIMultiDict[str], list[str]]:
    """The headers of every request, and the secrets among their values."""
    hidden = {
        name: secret(variable, "route.headers_env")
        for name, variable in options.headers_env.items()
    }
    secrets = list(hidden.values())
    headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "evalpact"})
    headers.update(api.headers)
    if options.api_key_env:
        secrets.append(key := secret(options.api_key_env, "route.api_key_env"))
        headers.update({name: before + key for name, before in api.key_headers.items()})
    require_sendable(options.headers | hidden)
    for name, value in (options.headers | hidden).items():
        headers[name] = value
    return headers, secrets


def forwarded_url(base: URL, forwarded: Forwarded) -> URL:
    """Where a forwarded request goes. The contract's query wins over the agent's."""
    if forwarded.path in _AT_THE_ROOT:
        root = base.raw_path.rstrip("/").removesuffix("/v1")
        base = base.with_path(root, encoded=True, keep_query=True)
    url = under(base, forwarded.path)
    return url.with_query(forwarded.query).update_query(base.query) if forwarded.query else url


def forwarded_headers(
    forwarded: Forwarded, ours: CIMultiDict[str], api: Api, options: HttpOptions
) -> CIMultiDict[str]:
    """The agent's headers, with the route's key and the headers that the contract states."""
    headers = ours.copy()
    headers.update(forwarded.headers)
    keyed = api.key_headers if options.api_key_env else ()
    for name in (*keyed, *options.headers, *options.headers_env):
        both = name.lower().endswith("-beta") and headers[name] != ours[name]
        headers[name] = f"{headers[name]},{ours[name]}" if both else ours[name]
    return headers


def require_sendable(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING or not value.isprintable():
            raise InputError(
                f"the header {name!r} cannot be sent",
                "give it a plain name and one line of text, and leave framing headers out",
            )


def proxy_for(url: URL) -> URL | None:
    """The proxy that the environment names. aiohttp would look it up again for each request."""
    proxies = urllib.request.getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or _is_local(url) or urllib.request.proxy_bypass(url.authority):
        return None
    try:
        proxy = URL(named if "://" in named else f"http://{named}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise InputError(
            f"the proxy that the environment names for {url.host} is not an HTTP proxy's URL",
            f"set {url.scheme.upper()}_PROXY to http://HOST:PORT, or add the host to NO_PROXY",
        )
    return proxy


def _is_local(url: URL) -> bool:
    return is_loopback(url.host or "") or url.host in ("0.0.0.0", "::")

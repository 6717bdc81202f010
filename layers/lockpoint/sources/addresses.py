"""From the address that a stranger wrote in a manifest to one that lockpoint may contact."""

import ipaddress
import re
import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from lockpoint.sources.verdict import Unverified

Rewrites = Sequence[tuple[str, str]]  # git's `url.<base>.insteadOf` settings, each as a prefix and its base
Resolver = Callable[[str], list[str]]

_ADDRESS = re.compile(
    r"(?:(?:git\+)?(?:https?|git|ssh)://(?:[^/@]*@)?(?P<host>[a-z0-9.-]+)(?P<port>:[0-9]{1,5})?/"
    r"|[\w.-]+@(?P<ssh_host>[a-z0-9.-]+):/?)(?P<path>[\w.~+/-]*)(?P<rest>.*)",
    re.ASCII | re.IGNORECASE | re.DOTALL,
)
_PAGES = ("-", "tree", "blob", "src")  # where a link into a repository's web pages leaves the repository's own path
_LOCAL_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".home.arpa")
_HOLDS_IPV4 = (ipaddress.ip_network("64:ff9b::/96"), ipaddress.ip_network("::ffff:0:0/96"))
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")


class Route(NamedTuple):
    location: str  # a URL, or a folder
    is_trusted: bool  # the user chose its host


def repository_url(text: str) -> str:
    """The HTTPS address of the repository that `text` names or points into, with no credentials."""
    if match := _ADDRESS.fullmatch(text.strip()) if len(text) < 1000 else None:
        host = (match["host"] or match["ssh_host"]).lower().replace("www.github.com", "github.com")
        parts = [part for part in match["path"].split("/") if part]
        end = 2 if host == "github.com" else next((n for n in range(2, len(parts)) if parts[n] in _PAGES), None)
        is_whole = match["rest"][:1] in ("", "#", "?") or len(parts) > (end or len(parts))
        if parts and is_whole and {".", ".."}.isdisjoint(parts[:end]):
            port = match["port"] if match["port"] not in (None, ":443") and "ssh://" not in text else ""
            url = f"https://{host}{port}/{'/'.join(parts[:end])}"
            return url.removesuffix(".git") if host == "github.com" else url
    raise Unverified("no_repository", "Its repository is not given as an HTTPS address.")


def route_to(url: str, rewrites: Rewrites) -> Route:
    """Where git would go for `url`: the rule with the longest prefix wins. Rules that lead to SSH are passed over."""
    for spelling in (url, f"{url}.git"):
        for prefix, base in sorted(rewrites, key=lambda rule: -len(rule[0])):
            if not spelling.startswith(prefix):
                continue
            location = base + spelling.removeprefix(prefix)
            if base.startswith(("/", "file:///")):
                return Route(location.removeprefix("file://"), True)
            # With a base such as https://token@github.com, the rest of the address could go on to name another host.
            if base.startswith(("https://", "http://")) and urlsplit(location).netloc == urlsplit(base).netloc:
                return Route(location, True)
    return Route(url, False)


def resolve(host: str) -> list[str]:
    """A host's addresses, with IPv4 first, since many machines have no route for IPv6."""
    found = sorted(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM), key=lambda each: each[0])
    return [str(each[4][0]) for each in found]


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _HOLDS_IPV4):
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_IPV6 or address.sixtofour or address.teredo:
            return False
    return address.is_global and not address.is_multicast


def public_addresses(host: str, resolver: Resolver, *, by_proxy: bool) -> list[str]:
    """The addresses of a host that a stranger named. It is refused unless all are public.

    Behind a proxy this machine may be unable to look names up. Then only the name itself can be judged.
    """
    name = host.rstrip(".")
    refusal = Unverified("no_repository", f"{host} is not a public host, so it was not contacted.")
    if "." not in name or name.endswith(_LOCAL_DOMAINS) or name.rpartition(".")[2][:1].isdigit():
        raise refusal
    try:
        addresses = resolver(host)
    except UnicodeError:  # a part of the name is empty or too long
        raise refusal from None
    except OSError:
        if by_proxy:
            return []
        raise
    if not all(map(_is_public, addresses)):
        raise refusal
    return addresses

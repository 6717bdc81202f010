"""Keeping credentials that sit in URLs out of messages, recipes and stores."""

import re

# Over HTTP a user name alone is often a token. Over SSH it is not a secret, and is nearly always `git`.
_USER = re.compile(r"(?:(?<=http://)|(?<=https://)|(?<=://)(?>[^/?#\s]*?(?::|%3A)))[^/?#\s]*@", re.IGNORECASE)
_QUERY = re.compile(r"""(://(?:(?!://)[^\s?#])*+)(\?[^\s#"`]*[^\s#"`'),:])""")
# The parameters of Cargo and of git's protocol. Cargo puts its own after a second `?` if the URL has a query already.
# Before format 4 it does not escape a branch's name, so an `&` there ends the name only if a `key=` follows.
_PUBLIC_PARAMETER = re.compile(r"[?&]((?:branch|tag|rev|ref|service)=.*?)(?=[?&][\w.%-]+=|$)")


def without_user(text: str) -> str:
    """`text` without the `user:password@` of any URL in it."""
    return _USER.sub("", text) if "@" in text else text


def _public_query(url: re.Match[str]) -> str:
    kept = "&".join(_PUBLIC_PARAMETER.findall(url[2]))
    return f"{url[1]}?{kept}" if kept else url[1]


def redact(text: str) -> str:
    """`text` without the credentials of any URL in it. Any parameter that is not known to be public counts as one."""
    return without_user(_QUERY.sub(_public_query, text) if "?" in text else text)


def with_credentials_of(source: str, url: str) -> str:
    """A git or registry source, with the credentials that `url` has in place of its own."""
    if redact(url) == url:
        return source
    source = redact(source)
    if secret := _PUBLIC_PARAMETER.sub("", "".join(url.partition("#")[0].partition("?")[1:])):
        source = re.sub(r"[?#]|$", lambda end: f"?{secret[1:]}{end[0]}", source, count=1)
    if without_user(url) != url:
        user = url.partition("://")[2].partition("/")[0].rpartition("@")[0]
        source = source.replace("://", f"://{user}@", 1)
    return source

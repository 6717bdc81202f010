"""Which dependencies a package's features turn on."""

from collections.abc import Iterable, Mapping, Sequence


def enabled_by(table: Mapping[str, Sequence[str]], features: Iterable[str]) -> dict[str, set[str]]:
    """The dependencies that these features of `table` name, each with the features that they ask of it."""
    enabled: dict[str, set[str]] = {}
    waiting, seen = list(features), set()
    while waiting:
        if (value := waiting.pop()) in seen:
            continue
        seen.add(value)
        if value in table:
            waiting += table[value]
        else:  # a lockfile has the dependency even for `name?/feature`
            name, _, feature = value.removeprefix("dep:").partition("/")
            enabled.setdefault(name.removesuffix("?"), set()).update([feature] if feature else [])
    return enabled

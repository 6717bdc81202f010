"""The index and the advisories behind the page's tests, and inputs for them."""

import hashlib
import json

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.apps.web.access import Access
from lockpoint.apps.web.app import App
from lockpoint.apps.web.page import add_page_routes
from lockpoint.apps.web.query_routes import add_query_routes
from lockpoint.history.store import StoreHistory
from lockpoint.queries.context import Context
from lockpoint.times import DAY
from tests.gitlab.crates import crate_bytes
from tests.stack.world import sample_index
from tests.support.advisories import AdvisoryDb
from tests.support.indexes import lockfile, made_up_checksum

MARKUP = "<img/src=x/onerror=alert(1)>"
GIT_SOURCE = f"git+https://git.example.invalid/some-team/some-repository?branch=main#{'a' * 40}"
GADGET = crate_bytes("gadget", "1.0.0")
GADGET_CHECKSUM = hashlib.sha256(GADGET).hexdigest()
NINE_YANKED = [f"nail-{number} 1.0.0" for number in range(9)]


def project(*packages, **needs):
    """A lockfile whose `app` depends on each package, but for those that `needs` gives to another."""
    text = lockfile(*packages).decode()
    needs["app"] = [name for name, *_ in map(str.split, packages) if not any(name in each for each in needs.values())]
    for name, dependencies in needs.items():
        text = text.replace(f'name = "{name}"\n', f'name = "{name}"\ndependencies = {json.dumps(dependencies)}\n')
    return text.encode()


def with_package(text, source):
    return text + f'\n[[package]]\nname = "odd"\nversion = "1.0.0"\nsource = "{source}"\n'.encode()


def sbom(*packages, **fields):
    """CycloneDX, from `"name version"` or `"name version checksum"`."""
    components = [
        {
            "name": name,
            "purl": f"pkg:cargo/{name}@{version}",
            "hashes": [{"alg": "SHA-256", "content": checksum[0] if checksum else made_up_checksum(name, version)}],
        }
        for name, version, *checksum in map(str.split, packages)
    ]
    return json.dumps({"bomFormat": "CycloneDX", "specVersion": "1.5", "components": components, **fields})


PINNED = project("widget 1.0.0", "anvil 1.0.0", f"gadget 1.0.0 {GADGET_CHECKSUM}")
OTHER = lockfile("anvil 1.0.0")
TROUBLED = project("leaky 0.6.9", "holder 1.0.0", "held 0.1.0", "sleepy 1.0.0", holder=["held"])


def page_index(folder):
    index = sample_index(folder)
    index.publish("anvil", "1.0.0")
    index.yank("anvil", "1.0.0")
    index.time += 30 * DAY
    index.publish("gadget", "1.0.0", cksum=GADGET_CHECKSUM)
    index.publish("Odd_one", "0.1.0")
    index.yank("Odd_one", "0.1.0")
    index.time += 3 * DAY
    index.yank("Odd_one", "0.1.0", yanked=False)
    index.delete("Odd_one")
    for each in NINE_YANKED:
        index.publish(*each.split())
        index.yank(*each.split())
    for each in ("leaky 0.6.9", "leaky 0.6.14", "held 0.1.0", "held 0.2.0", "sleepy 1.0.0", "evil 1.0.0", "itoa 1.0.0"):
        index.publish(*each.split())
    index.publish("holder", "1.0.0", [dependency("held", "^0.1")])
    index.publish("holder", "2.0.0", [dependency("held", "^0.2")])
    index.time += 10 * DAY
    index.commit()
    return index


def page_advisories(folder):
    db = AdvisoryDb(folder / "advisory-db")
    db.add("RUSTSEC-2024-0001", "leaky", ">= 0.6.14", title="Overflow in `insert_many`", aliases=["CVE-2024-1"])
    db.add("RUSTSEC-2024-0002", "held", ">= 0.2.0", title="Use after free", url="https://example.invalid/held")
    db.add("RUSTSEC-2024-0003", "sleepy", title="sleepy is unmaintained", informational="unmaintained")
    db.add("ACME-2024-0004", "evil", title=MARKUP, url="javascript:alert(1)", categories=["malicious"])
    db.add("RUSTSEC-2024-0005", "leaky", title="A false alarm")
    db.add("RUSTSEC-2024-0005", "leaky", title="A false alarm", withdrawn="2024-01-02")
    return db


def app_for(store, **sources):
    """The page and its API in this process, which starts faster than `serve`."""
    app = App(quiet=True)
    add_page_routes(app)
    add_query_routes(app, Context(StoreHistory(store.blobs), **sources), Access())
    return app

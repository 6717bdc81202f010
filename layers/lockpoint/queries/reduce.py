"""What is left of an input without all that an audit does not read? The page puts that in a link."""

from io import BytesIO

import orjson
from msgspec import Struct
from packageurl import PackageURL

from lockpoint.cargo.lockfile import PackageId
from lockpoint.inputs.files import input_bytes
from lockpoint.inputs.inventory import Inventory
from lockpoint.inputs.parse import parse_input
from lockpoint.queries.question import Question
from lockpoint.urls import redact


class ReduceRequest(Struct, frozen=True):
    body: bytes


def _component(inventory: Inventory, package: PackageId, reference: str) -> dict[str, object]:
    checksum = inventory.releases.get(package)
    qualifiers = {} if package in inventory.assumed else {"repository_url": redact(package.source) or "file:"}
    url = PackageURL("cargo", None, package.name or "?", package.version, qualifiers)
    hashes = [{"alg": "SHA-256", "content": checksum}] if checksum else []
    return {"bom-ref": reference, "purl": str(url), "hashes": hashes}


def _as_cyclonedx(inventory: Inventory) -> bytes:
    references = {each: str(number) for number, each in enumerate([*inventory.releases, *inventory.others])}
    components = {each: _component(inventory, each, reference) for each, reference in references.items()}
    edges = [
        {"ref": references[parent], "dependsOn": [references[each] for each in children]}
        for parent, children in inventory.edges.items()
    ]
    # Path packages are taken for the workspace anyway. A project that has a source must be named.
    roots = [components[each] for each in inventory.workspace if each.source and each not in inventory.assumed]
    metadata = {"component": roots[0]} if len(roots) == 1 else {}
    return orjson.dumps(
        {"bomFormat": "CycloneDX", "metadata": metadata, "components": [*components.values()], "dependencies": edges}
    )


def reduce_input(body: bytes) -> bytes:
    """An input with the same findings. It has no credentials, none of a `.crate`'s code, and only Cargo's packages."""
    text = input_bytes(BytesIO(body))
    inventory = parse_input(text)
    if inventory.kind in ("lockfile", "crate"):
        return redact(text.decode()).encode()
    return _as_cyclonedx(inventory)


REDUCE = Question(
    method="POST",
    path="/v1/reduce",
    summary="Reduce a Cargo.lock, a .crate or an SBOM to a text that has the same findings, and no credentials.",
    request=ReduceRequest,
    reply=bytes,
    answer=lambda _, request: reduce_input(request.body),
)

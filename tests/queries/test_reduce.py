"""A reduced input has all that an audit reads, and nothing else."""

import json
import random

from lockpoint.inputs.parse import parse_input
from lockpoint.queries.reduce import reduce_input
from lockpoint.urls import redact

QUALIFIERS = (
    "",
    "",
    "?repository_url=https://crates.io",
    "?download_url=file://.",
    "?repository_url=https://me:secret@registry.example.invalid/index",
    f"?vcs_url=git%2Bhttps://git.example.invalid/a%3Ftoken=secret%23{'a' * 40}",
)


def random_sbom(generator):
    def component(number):
        version = generator.choice(["1.0.0", "0.2.0-rc.1%2Bbuild", "%5E1"] if number else ["1.0.0"])
        hashes = generator.choice([[], [{"alg": "SHA-256", "content": generator.randbytes(32).hex()}]])
        url = f"pkg:cargo/crate-{number}@{version}{generator.choice(QUALIFIERS) if number else ''}"
        return {"bom-ref": f"ref-{number}", "purl": url, "hashes": hashes, "author": "secret"}

    links = [{"ref": f"ref-{generator.randrange(n)}", "dependsOn": [f"ref-{n}"]} for n in range(1, 8)]
    components = [*map(component, range(8)), {"purl": "pkg:npm/secret@1.0.0"}]
    metadata = {"component": components.pop()} if generator.random() < 0.5 else {"component": components.pop(1)}
    document = {"bomFormat": "CycloneDX", "metadata": metadata, "components": components, "dependencies": links}
    return json.dumps(document).encode()


def audited(data):
    inventory = parse_input(data)
    others = [(each.name, each.version, redact(each.source)) for each in inventory.others]
    paths = {each.name: parent and parent.name for each, parent in inventory.dependents().items()}
    return inventory.releases, inventory.assumed, others, paths


def test_an_sbom_keeps_its_packages_checksums_and_edges():
    generator = random.Random(1)
    for _ in range(200):
        original = random_sbom(generator)
        reduced = reduce_input(original)
        assert audited(reduced) == audited(original)
        assert b"secret" not in reduced

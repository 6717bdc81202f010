"""SBOMs and cargo-auditable's list as inputs."""

import base64
import itertools
import json
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockpoint import LockpointError
from lockpoint.cargo.names import CRATES_IO
from lockpoint.inputs.parse import parse_input
from tests.support.documents import auditable, cargo_component, cyclonedx, spdx, spdx_package, syft_component
from tests.support.stores import fails, names

GIT = "git+https://example.invalid/b?branch=main#" + "0" * 40
PRIVATE = "sparse+https://example.invalid/index/"
APP = cargo_component("app 0.1.0", "path+file:///app", "?download_url=file://.")
CHAIN = [APP, cargo_component("a 1.0.0"), cargo_component("b 1.0.0+x")]
SYFT_CHAIN = [syft_component("app 0.1.0"), *(syft_component(each, CRATES_IO) for each in ("a 1.0.0", "b 1.0.0+x"))]


def edges(chain):
    return [{"ref": chain[at]["bom-ref"], "dependsOn": [chain[at + 1]["bom-ref"]]} for at in range(len(chain) - 1)]


# Each says that app needs a, which needs b.
DOCUMENTS = {
    "cargo-cyclonedx": cyclonedx(CHAIN[1:], metadata={"component": APP}, dependencies=edges(CHAIN)),
    "syft": cyclonedx([*SYFT_CHAIN, {"purl": "pkg:npm/a@9.0.0"}, {"name": "a file"}], dependencies=edges(SYFT_CHAIN)),
    "spdx": spdx(
        [
            spdx_package("app 0.1.0", downloadLocation="file:///app"),
            *(spdx_package(each, downloadLocation=CRATES_IO) for each in ("a 1.0.0", "b 1.0.0+x")),
        ],
        ("app 0.1.0", "DEPENDS_ON", "a 1.0.0"),
        ("b 1.0.0+x", "BUILD_DEPENDENCY_OF", "a 1.0.0"),
    ),
    "auditable": auditable("a 1.0.0", "b 1.0.0+x"),
}


@pytest.fixture
def commit(index, store):
    """Where a and b are both there. crates.io also has a namesake of the project, and b has been yanked since."""
    index.publish("a", "1.0.0")
    commit = index.publish("b", "1.0.0+x")
    index.publish("app", "0.1.0")
    index.yank("b", "1.0.0+x")
    store.sync()
    return commit


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_document_gets_a_commit_and_an_audit_but_no_recipe(store, commit, kind):
    for data in (DOCUMENTS[kind], BOM_UTF8 + b"\r\n" + DOCUMENTS[kind] + b"\r\n"):
        answer, audit = store.client.find(data), store.audit(data)
        assert (answer["commit"], answer["recipe"], answer["packages"], answer["warnings"]) == (commit, None, 2, [])
        assert names(answer["skipped"]) == names(audit["skipped"]) == ["app 0.1.0"]
        assert [(each["name"], each["kind"], each["via"]) for each in audit["findings"]] == [
            ("b", "yanked", ["app", "a"])
        ]


@pytest.mark.parametrize(
    "document",
    [
        cyclonedx([cargo_component("b 1.0.0", PRIVATE)]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0?repository_url=https%253A%252F%252Fexample.invalid"}]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0?vcs_url=git%2Bhttps://example.invalid/b@0123abc"}]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0?repository_url=https://crates.io.example.invalid"}]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0", "bom-ref": "b 1.0.0 (path+file:///b)"}]),
        cyclonedx([], metadata={"component": {"purl": "pkg:cargo/b@1.0.0"}}),
        cyclonedx([syft_component("b 1.0.0", GIT)]),
        cyclonedx([syft_component("b 1.0.0", PRIVATE)]),
        spdx([spdx_package("b 1.0.0", downloadLocation=GIT)]),
        spdx([spdx_package("b 1.0.0", downloadLocation=PRIVATE)]),
        *(auditable(f"b 1.0.0 {source}") for source in ("registry", "git", "local")),
    ],
)
def test_a_path_git_or_private_package_is_not_taken_for_its_namesake(document):
    inventory = parse_input(document + auditable("a 1.0.0"))
    assert ([each.name for each in inventory.releases], inventory.others[-1].name) == (["a"], "b")


@pytest.mark.parametrize(
    "make", [lambda *each: cyclonedx([*map(syft_component, each)]), lambda *each: spdx([*map(spdx_package, each)])]
)
def test_a_package_of_unstated_source_never_passes_without_a_word(store, commit, make):
    document = make("a 1.0.0", "b 1.0.0+x", "private 1.0.0")
    answer, audit = store.client.find(document), store.audit(document)
    assert (answer["commit"], names(answer["skipped"])) == (commit, ["private 1.0.0"])
    assert "private 1.0.0" in answer["warnings"][0] and "no source or checksum for a 1.0.0, b" in answer["warnings"][1]
    assert [each["kind"] for each in audit["findings"]] == ["yanked", "unknown"]
    assert "no source or checksum" in audit["warnings"][0]
    with fails("unknown_version", "may be path or private", culprits=["app 0.2.0"]):
        store.client.find(make("a 1.0.0", "app 0.2.0"))


def test_a_documents_checksum_is_checked(store, commit):
    forged = {**cargo_component("a 1.0.0"), "hashes": [{"alg": "SHA-256", "content": "F" * 64}]}
    assert [each["kind"] for each in store.audit(cyclonedx([forged]))["findings"]] == ["checksum_mismatch"]
    with fails("invalid_lockfile", "two different checksums"):
        parse_input(cyclonedx([forged, cargo_component("a 1.0.0")]))


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (DOCUMENTS["syft"][:-20], "invalid_lockfile", "not a whole CycloneDX"),
        (cyclonedx([{"purl": "pkg:npm/a@1.0.0"}]), "invalid_lockfile", "no Cargo package"),
        (b'{"lockfileVersion": 3, "packages": {}}', "invalid_lockfile", "It is JSON, but not"),
        (b'<?xml version="1.0"?>\n<bom xmlns="http://cyclonedx.org/schema/bom/1.3">', "invalid_lockfile", "as JSON"),
        (b"SPDXVersion: SPDX-2.3\n", "invalid_lockfile", "as JSON"),
        (b'{"bomFormat": "CycloneDX"' + b',"components": [{"purl": ""' * 50_000, "invalid_lockfile", "not a whole"),
        (auditable(*(f"a 1.0.{number}" for number in range(10_000))), "too_large", "10,000 Cargo packages"),
        (b'{"a": [' + b"0," * 800_000 + b"0]}", "too_large", "800,000 values"),
        (b"{" + b" " * (16 << 20), "too_large", "16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_document_is_refused_with_its_cause(data, code, cause):
    with fails(code, cause):
        parse_input(data)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@given(
    st.sampled_from(sorted(DOCUMENTS)),
    st.integers(0, 200),
    st.sampled_from([None, -1, 10**30, [], {}, [[]], "", "\ud800", "pkg:cargo/", "pkg:cargo/%ff@%00?=&#"])
    | st.text().map("pkg:cargo/".__add__),
)
def test_any_damage_to_a_document_is_read_or_refused(kind, place, value):
    document = json.loads(DOCUMENTS[kind])
    node, key = (found := list(places(document)))[place % len(found)]
    node[key] = value
    try:
        inventory = parse_input(json.dumps(document).encode())
    except LockpointError as error:
        assert error.code == "invalid_lockfile" and error.message.encode()
    else:
        assert 1 <= len(inventory.releases) + len(inventory.others) <= 5


def test_a_cycle_and_a_long_chain_give_a_short_path(index, store):
    store.sync()
    document = json.loads(auditable(*(f"c{number} 1.0.0" for number in range(200))))
    document["packages"][-1]["dependencies"] = [0, 1, 999]
    findings = store.audit(json.dumps(document).encode())["findings"]
    assert (len(findings), findings[0]["via"], max(len(each["via"]) for each in findings)) == (200, ["app"], 50)


def judged(data):
    return sorted(f"{each.name} {each.version}" for each in parse_input(data).releases)


def statement(document):
    return {"_type": "https://in-toto.io/Statement/v1", "subject": [], "predicate": document}


def dsse(document, encode=base64.b64encode):
    payload = encode(json.dumps(statement(document)).encode()).decode()
    return {"payloadType": "application/vnd.in-toto+json", "payload": payload, "signatures": []}


def bundle(document):
    return {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": dsse(document)}


PROVENANCE = bundle({"buildDefinition": {}})
WRAPPERS = {
    "GitHub's export": lambda document: {"sbom": document},
    "in-toto": statement,
    "cosign 1": lambda document: dsse({"Data": json.dumps(document), "Timestamp": ""}),
    "DSSE": dsse,
    "URL-safe DSSE": lambda document: dsse({**document, "note": "???>>>"}, base64.urlsafe_b64encode),
    "Sigstore": bundle,
    "buildx": lambda document: {"SPDX": document},
    "GitHub's API": lambda document: {"attestations": [{"bundle": PROVENANCE}, {"bundle": bundle(document)}]},
    "gh attestation verify": lambda document: [{"attestation": {"bundle": bundle(document)}}],
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_document_is_read_as_the_document_is(wrap):
    for document in (DOCUMENTS["syft"], DOCUMENTS["spdx"]):
        assert parse_input(json.dumps(wrap(json.loads(document)), indent=1).encode()) == parse_input(document)


def test_every_document_of_several_is_read():
    envelopes = [PROVENANCE, *(dsse(json.loads(spdx([spdx_package(each)]))) for each in ("a 1.0.0", "b 1.0.0"))]
    assert judged("\r\n".join(map(json.dumps, envelopes)).encode()) == ["a 1.0.0", "b 1.0.0"]


@pytest.mark.parametrize(
    ("make", "code", "cause"),
    [
        (lambda: PROVENANCE, "invalid_lockfile", "It is JSON, but not"),
        (lambda: {"payload": "é"}, "invalid_lockfile", "not a whole"),
        (lambda: [{}] * 1_001, "too_large", "too many documents"),
        (lambda: dsse({"a": [0] * 800_000}), "too_large", "800,000 values"),
    ],
)
def test_a_bad_envelope_is_refused(make, code, cause):
    with fails(code, cause):
        parse_input(json.dumps(make()).encode())


@pytest.mark.parametrize(
    "qualifier", ["{}", "sha256:{}", "sha1:ab,SHA256%3A{}", "sha256:{}&vcs_url=https://x/a@abcdef1"]
)
def test_a_checksum_in_a_package_url_counts(qualifier):
    url = "pkg:cargo/a@1.0.0?checksum=" + qualifier.format("AB" * 32)
    assert list(parse_input(cyclonedx([{"purl": url}])).releases.values()) == ["ab" * 32]
    with fails("invalid_lockfile", "two different checksums"):
        parse_input(cyclonedx([{**cargo_component("a 1.0.0"), "purl": url}]))


@pytest.mark.parametrize(
    "component",
    [
        {"purl": "pkg:cargo/a@1.0.0?vcs_url=git%2Bhttps://example.invalid/a"},
        {"purl": "pkg:cargo/a@1.0.0?repository_url=crates.io"},
        {**cargo_component("a 1.0.0", qualifiers=f"?vcs_url=https://example.invalid/a@{'0' * 40}"), "hashes": []},
        cargo_component("a 1.0.0", qualifiers="?download_url=https://proxy.example.invalid/a"),
        {"purl": "pkg:cargo/a", "version": "= 1.0.0"},
        {"purl": "pkg:cargo/a@v1.0.0"},
    ],
)
def test_a_release_is_judged_however_it_is_named(component):
    assert judged(cyclonedx([component])) == ["a 1.0.0"]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("pkg:cargo/b", "b"),
        ("pkg:cargo/b@%5E1.0", "b"),
        ("pkg:cargo/b@%3E%3D%200.3.0%2C%3C%200.4.0", "b"),
        ("pkg:cargo/../head@1.0.0", "../head"),
        ("pkg:cargo/b%1B@1.0.0", "b?"),
        ("pkg:cargo/b@1.0.0?" + "q=1&" * 20, "pkg:cargo/b@1.0.0"),
    ],
)
def test_a_range_or_an_odd_url_is_set_aside_but_alone_is_an_error(url, name):
    inventory = parse_input(cyclonedx([{"purl": url}, cargo_component("a 1.0.0")]))
    assert ([each.name for each in inventory.releases], [each.name for each in inventory.others]) == (["a"], [name])
    assert name in inventory.warnings[0]
    with fails("invalid_lockfile", "Nothing in this document can be judged"):
        parse_input(cyclonedx([{"purl": url}], metadata={"component": APP}))


def test_a_document_with_nothing_to_judge_passes_only_if_the_project_needs_nothing():
    assert judged(cyclonedx([], metadata={"component": APP})) == judged(auditable()) == []
    assert judged(cyclonedx([syft_component("app 0.1.0")])) == []
    for component in (cargo_component("b 1.0.0", PRIVATE), {"type": "library", "name": "b", "version": "1.0.0"}):
        with fails("invalid_lockfile", "Nothing in this document can be judged"):
            parse_input(cyclonedx([component], metadata={"component": APP}))


def scanned(tool, chain, version="0.70.0"):
    """A scanner's documents with no sources, in which each package needs the next. An empty name is a virtual root."""
    properties = {"trivy": [{"name": "aquasecurity:trivy:PkgType", "value": "cargo"}]}
    components = [syft_component(each) if each else {"bom-ref": "root", "name": ""} for each in chain]
    components = [{**each, "properties": properties.get(tool) or each["properties"]} for each in components]
    tools = {"components": [{"name": tool, "version": version}]}
    yield cyclonedx(components, dependencies=edges(components), metadata={"tools": tools})
    said = "package found in: " if tool == "trivy" else "acquired package info from rust cargo manifest: /"
    packages = [spdx_package(each) if each else {"SPDXID": "", "name": ""} for each in chain]
    links = [(parent, "DEPENDS_ON", child) for parent, child in itertools.pairwise(chain)]
    document = json.loads(spdx([{**each, "sourceInfo": said + "Cargo.lock"} for each in packages], *links))
    yield json.dumps({**document, "creationInfo": {"creators": [f"Tool: {tool}-{version}"]}}).encode()


@pytest.mark.parametrize(
    "documents",
    [
        scanned("syft", ["app 0.1.0", "a 1.0.0", "b 1.0.0"]),
        scanned("trivy", ["app 0.1.0", "a 1.0.0", "b 1.0.0"]),
        scanned("trivy", ["", "app 0.1.0", "a 1.0.0", "b 1.0.0"]),
        scanned("trivy", ["a 1.0.0", "b 1.0.0"], version="0.61.1"),  # which leaves the project out
    ],
)
def test_the_scanned_project_is_not_judged_and_its_dependencies_are(documents):
    assert [*map(judged, documents)] == [["a 1.0.0", "b 1.0.0"]] * 2

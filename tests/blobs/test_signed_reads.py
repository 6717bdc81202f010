"""Reads that bypass botocore ask for the same thing as it does."""

import threading

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.client import BaseClient
from botocore.credentials import Credentials
from moto.server import create_backend_app
from werkzeug.serving import make_server

from lockpoint import Client
from lockpoint.blobs.aws import aws_client
from lockpoint.blobs.base import Write
from lockpoint.blobs.location import open_blobs
from tests.support.certificates import private_ca
from tests.support.stores import fails


def is_signed_rightly(environ):
    """Whether the signature fits the request as it arrived. moto does not look."""
    authorization = environ["HTTP_AUTHORIZATION"]
    names = authorization.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    headers = {name: environ[f"HTTP_{name.upper().replace('-', '_')}"] for name in names}
    request = AWSRequest("GET", f"http://{environ['HTTP_HOST']}{environ['RAW_URI']}", headers)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials("testing", "testing"), "s3", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return authorization.endswith(signature) and headers["x-amz-security-token"] == "a/session+token=="


@pytest.fixture(params=["http", "https"])
def moto_server(request, tmp_path, monkeypatch):
    """It refuses a GET with a wrong signature. Over HTTPS its CA is named in `AWS_CA_BUNDLE`."""
    context, moto = None, create_backend_app("s3")
    if request.param == "https":
        context, ca = private_ca(tmp_path, is_strict=True)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(ca))

    def checking(environ, start_response):
        assert environ["REQUEST_METHOD"] != "GET" or is_signed_rightly(environ)
        return moto(environ, start_response)

    server = make_server("127.0.0.1", 0, checking, True, ssl_context=context)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{request.param}://127.0.0.1:{server.port}")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a/session+token==")
    yield
    server.shutdown()


@pytest.mark.slow
def test_after_the_first_read_only_unusual_replies_go_through_botocore(moto_server, monkeypatch):
    client = aws_client("s3")
    client.create_bucket(Bucket="signed-reads")
    blobs, keys = open_blobs("s3://signed-reads/a prefix/é"), ["head", "test+package", "a b%41?c#d"]
    blobs.put_many([Write(key, key.encode(), None) for key in keys])
    calls, send = [], BaseClient._make_api_call
    monkeypatch.setattr(BaseClient, "_make_api_call", lambda *call: calls.append(call[1]) or send(*call))
    first = blobs.get("head")
    *found, absent = blobs.get_many([*keys, "absent"])
    assert ([blob.data.decode() for blob in found], found[0], absent, calls) == (keys, first, None, ["GetObject"])
    blobs.delete(keys)
    client.delete_bucket(Bucket="signed-reads")
    with fails("store_unavailable", "NoSuchBucket"):
        blobs.get("head")
    blobs.close()


@pytest.mark.parametrize("endpoint", ["127.0.0.1:9000", "localhost"])
def test_an_endpoint_with_no_scheme_is_named(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    with fails("invalid_request", f"{endpoint}.*AWS_ENDPOINT_URL, if it is set, must start with http"):
        Client("s3://bucket").status()

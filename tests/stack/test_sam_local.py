"""The env file for `sam local`, on the resources that docs/deploying.md has its user make."""

from unittest.mock import patch

from tests.stack.deployment import deployed, sample
from tests.stack.iam import Permission
from tests.stack.resources import local_resources


def test_the_env_file_names_the_local_resources_and_only_declared_variables(index):
    overrides = sample("sam-local/env")["Parameters"]
    with deployed(IndexUrl=index.path) as stack:
        local = local_resources()
        declared = {
            name: value for each in local.functions.values() for name, value in each["Environment"]["Variables"].items()
        }
        assert overrides.keys() <= declared.keys(), "`sam local` ignores the others"
        for name in ("CACHE_TABLE", "DOWNLOAD_BUCKET", "WATCH_BUCKET", "WATCH_TABLE", "FINDINGS_TOPIC", "SOURCE_TABLE"):
            assert overrides[f"LOCKPOINT_{name}"] == declared[f"LOCKPOINT_{name}"]

        environment = stack.environment
        with (
            patch.object(stack, "environment", lambda each: environment(each) | overrides | {"AWS_ENDPOINT_URL": ""}),
            patch.object(stack, "permissions", lambda _: {Permission("*", "*")}),
        ):
            assert stack.invoke("mirror", sample("mirror"))["outcome"] == "synced"
            assert stack.gateway(sample("query-status"))["statusCode"] == 200
        assert sample("upload")["Records"][0]["s3"]["bucket"]["name"] == local.outputs["UploadBucket"]

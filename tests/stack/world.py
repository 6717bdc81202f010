"""What the samples in events/ speak of: a made-up index, a GitLab, a token and an upload."""

import base64
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from tests.gitlab.double import MAINTAINER, GitLab
from tests.stack.deployment import deployed, sample
from tests.stack.sources import Forge
from tests.support.advisories import AdvisoryDb
from tests.support.git_server import git_server
from tests.support.indexes import Index
from tests.support.stores import Store

LOCKFILE = base64.b64decode(sample("query-find")["body"])
UPLOAD = "uploads/my app/Cargo.lock"


def sample_index(folder):
    """Two segments. `index.answer` is the commit that `LOCKFILE` needs, in the older one."""
    index = Index(folder / "index.git")
    index.answer = index.publish("widget", "1.0.0")
    index.squash()
    index.publish("widget", "1.1.0")
    return index


@cache
def _sample_store():
    with TemporaryDirectory() as folder:
        store = Store(Path(folder) / "store", sample_index(Path(folder)).path)
        store.sync(everything=True)
        return store.contents()


def mirror_sample_index(stack):
    """Give the stack a full mirror of `sample_index`, made once for all tests that are not about the backfill."""
    bucket, _, prefix = stack.outputs["Store"].removeprefix("s3://").partition("/")
    for key, data in _sample_store().items():
        stack.client("s3").put_object(Bucket=bucket, Key=f"{prefix}/{key}", Body=data)


@contextmanager
def whole_stack(folder):
    """Every function deployed, and nothing mirrored yet."""
    index = sample_index(folder)
    with git_server(folder) as git, GitLab() as gitlab:
        project = gitlab.add_project("acme/crates")
        token = gitlab.add_token({project: MAINTAINER}, secret="glpat-sample")
        release = gitlab.add_release(project, "widget", "1.0.0", age_days=100)
        warmer = {"WarmProjects": "acme/crates", "WarmTokenSecret": f"gitlab-{folder.name}"}
        forge, advisories = Forge(folder, git, index), AdvisoryDb(folder / "advisories")
        urls = {"IndexUrl": f"{git.url}/index.git", "AdvisoriesUrl": f"{git.url}/advisories", "GitLabUrl": gitlab.url}
        with deployed(**urls, **warmer, **forge.parameters) as stack:
            stack.more_environment = forge.environment
            stack.client("secretsmanager").create_secret(Name=warmer["WarmTokenSecret"], SecretString=token)
            stack.client("s3").put_object(Bucket=stack.outputs["UploadBucket"], Key=UPLOAD, Body=LOCKFILE)
            stack.replace_token("sample-token")
            yield SimpleNamespace(
                stack=stack,
                index=index,
                forge=forge,
                advisories=advisories,
                gitlab=gitlab,
                project=project,
                release=release,
            )

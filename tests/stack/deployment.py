"""The stack of template.yaml on moto.

    with deployed(IndexUrl=index.path) as stack:        # keywords are the template's parameters
        stack.fill({"all": True})                       # run the backfill state machine to its end
        stack.invoke("mirror", sample("mirror"))        # by folder in functions/, in this process
        stack.request("POST", "/v1/find", lockfile)     # through the template's routes, with the token
        stack.upload("uploads/a/Cargo.lock", lockfile)  # put it, and deliver the event
        stack.url, stack.token, stack.outputs["Store"]  # for real clients
        stack.client("s3"), stack.calls                 # your own client; the functions' AWS calls so far

Each function gets the template's environment and only the permissions of its role. One runs at a time.
"""

import json
import os
import re
import runpy
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from functools import cached_property
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import quote_plus

import boto3
import simplejson
import urllib3
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from botocore.loaders import create_loader
from moto import mock_aws

from lockpoint.apps.server import serving
from tests.stack import iam
from tests.stack.resources import Resources
from tests.stack.template import REGION
from tests.support.needs import ROOT

_STEP_FUNCTIONS = "moto.stepfunctions.parser.asl.component"
_LOADER = create_loader()  # shared, since parsing the service models is most of a cold start


def sample(name):
    return json.loads((ROOT / "events" / f"{name}.json").read_text())


class Call(NamedTuple):
    function: str
    operation: str
    parameters: dict
    needs: list[iam.Permission]


class Stack(Resources):
    def __init__(self, cleanup, name, parameters, root):
        self._cleanup, self.one_at_a_time = cleanup, threading.RLock()
        self._running = None
        self.calls = []
        self.more_environment = {}  # beyond the template's
        super().__init__(name, parameters, root)

    def update(self, parameters, root=ROOT):
        super().update(parameters, root)
        self._handlers = {}

    def environment(self, function):
        properties = self.functions[function]
        name = {"AWS_LAMBDA_FUNCTION_NAME": properties["FunctionName"]}
        return properties["Environment"]["Variables"] | name | self.more_environment

    def permissions(self, function):
        return iam.granted(self.template, self.functions[function]["Role"])

    def invoke(self, function, event, seconds_left=None):
        """Loads the handler at first use and keeps it warm. Lambda's runtime client encodes with simplejson."""
        properties = self.functions[function]
        deadline = time.monotonic() + (properties["Timeout"] if seconds_left is None else seconds_left)
        context = SimpleNamespace(get_remaining_time_in_millis=lambda: int((deadline - time.monotonic()) * 1000))
        with self.one_at_a_time, patch.dict(os.environ, self.environment(function)):
            outer, self._running = self._running, (function, self.permissions(function))
            try:
                if function not in self._handlers:
                    module, attribute = properties["Handler"].split(".")
                    path = self.root / properties["Code"]["S3Key"] / f"{module}.py"
                    self._handlers[function] = runpy.run_path(str(path))[attribute]
                return json.loads(simplejson.dumps(self._handlers[function](json.loads(json.dumps(event)), context)))
            finally:
                self._running = outer

    def _secret_arn(self, secret):
        return self.client("secretsmanager").describe_secret(SecretId=secret)["ARN"]

    def authorized(self, send, client, operation, parameters):
        if operation == "StartExecution":  # AWS makes a name up, where moto would call each one "None"
            parameters = {"name": str(uuid.uuid4()), **parameters}
        if not self._running or getattr(client, "is_operator", False):
            return send(client, operation, parameters)
        function, permissions = self._running
        call = Call(function, operation, parameters, [])
        self.calls.append(call)

        def check(operation_):
            for need in iam.needed(client.meta.service_model.service_name, operation_, parameters, self._secret_arn):
                call.needs.append(need)
                if not any(each.covers(need) for each in permissions):
                    raise ClientError({"Error": {"Code": "AccessDenied", "Message": f"{function}: {need}"}}, operation)

        check(operation)
        try:
            return send(client, operation, parameters)
        except ClientError as error:
            if error.response["Error"]["Code"] == "NoSuchKey":
                check("ListObjectsV2")  # S3 admits absence only to those who may list
            raise

    def route(self, method, path):
        """The function that API Gateway would call, if any."""
        for rule, operations in self.template.properties("Api")["Body"]["paths"].items():
            operation = operations.get(method.lower()) or operations.get("x-amazon-apigateway-any-method")
            if operation and re.fullmatch(re.escape(rule).replace(r"\{proxy\+\}", ".+"), path):
                return self.function_in(operation["x-amazon-apigateway-integration"]["uri"])
        return None

    def gateway(self, event, context=None):
        if function := self.route(event["requestContext"]["http"]["method"], event["rawPath"]):
            return self.invoke(function, event)
        return {"statusCode": 404, "headers": {}, "body": '{"message":"Not Found"}'}

    @cached_property
    def url(self):
        return self._cleanup.enter_context(serving(self.gateway))

    def request(self, method, path, body=None, token=..., headers=None):
        """An urllib3 response. `token=None` sends none."""
        token = self.token if token is ... else token
        headers = {**({"Authorization": token} if token else {}), **(headers or {})}
        return urllib3.request(method, self.url + path, body=body, headers=headers, retries=False)

    def upload_event(self, key):
        event = sample("upload")
        event["Records"][0]["s3"]["bucket"]["name"] = self.outputs["UploadBucket"]
        event["Records"][0]["s3"]["object"]["key"] = quote_plus(key, safe="/")
        return event

    def upload(self, key, body):
        self.client("s3").put_object(Bucket=self.outputs["UploadBucket"], Key=key, Body=body)
        self.invoke("upload", self.upload_event(key))

    def result(self, key):
        """What was written for the upload `key`."""
        key = f"results/{key.removeprefix('uploads/')}.json"
        return json.load(self.client("s3").get_object(Bucket=self.outputs["UploadBucket"], Key=key)["Body"])

    def _task(self, parameters, **_):
        """Stands in for Lambda's Invoke, which moto needs Docker for."""
        try:
            event = json.loads(parameters["Payload"])
            return {"Payload": self.invoke(self.function_in(parameters["FunctionName"]), event)}
        except Exception as error:
            return {
                "FunctionError": "Unhandled",
                "Payload": {"errorType": type(error).__name__, "errorMessage": str(error)},
            }

    def executions(self):
        """Each execution of the state machine, newest first, once none is running."""
        client, deadline = self.client("stepfunctions"), time.monotonic() + 600
        while True:
            listed = client.list_executions(stateMachineArn=self.outputs["Backfill"])["executions"]
            if all(each["status"] != "RUNNING" for each in listed):
                return [client.describe_execution(executionArn=each["executionArn"]) for each in listed]
            assert time.monotonic() < deadline, "the backfill does not end"
            time.sleep(0.05)

    def backfill(self, request):
        """The finished execution. moto interprets the template's definition."""
        client = self.client("stepfunctions")
        started = client.start_execution(stateMachineArn=self.outputs["Backfill"], input=json.dumps(request))
        return next(each for each in self.executions() if each["executionArn"] == started["executionArn"])

    def fill(self, request):
        execution = self.backfill(request)
        assert execution["status"] == "SUCCEEDED", execution.get("cause")
        return json.loads(execution["output"])


@contextmanager
def deployed(root=ROOT, **parameters):
    """`AllowedPattern` is not enforced, so URLs may be paths or plain HTTP."""
    with ExitStack() as cleanup:
        cleanup.enter_context(mock_aws(config={"stepfunctions": {"execute_state_machine": True}}))
        cleanup.enter_context(patch("botocore.session.create_loader", lambda _: _LOADER))
        cleanup.enter_context(patch.object(boto3, "DEFAULT_SESSION", boto3.Session(region_name=REGION)))
        stack, send = Stack(cleanup, f"test-{uuid.uuid4().hex[:8]}", parameters, root), BaseClient._make_api_call
        for target, stand_in in {
            "botocore.client.BaseClient._make_api_call": lambda *call: stack.authorized(send, *call),
            f"{_STEP_FUNCTIONS}.state.exec.state_task.lambda_eval_utils._invoke_lambda_function": stack._task,
            f"{_STEP_FUNCTIONS}.common.retry.retrier_decl.time": SimpleNamespace(sleep=lambda _: None),
        }.items():
            cleanup.enter_context(patch(target, stand_in))
        yield stack

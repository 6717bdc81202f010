"""The template's stateful resources, made through boto3. moto's CloudFormation skips too much to be of use.

As a program, makes those that events/sam-local/env.json names, on the moto server at AWS_ENDPOINT_URL.
"""

import json
import os
import re
import sys
from functools import cached_property

import boto3

from tests.stack.iam import arn
from tests.stack.template import ACCOUNT, Template
from tests.support.needs import ROOT


class Resources:
    def __init__(self, name, parameters, root=ROOT):
        self.name, self._clients, self._made = name, {}, {}
        self.update(parameters, root)

    def update(self, parameters, root=ROOT):
        """Deploy the template in `root`. As in CloudFormation, a resource stays if its logical id does."""
        self.root, self.template = root, Template(self.name, parameters, self.attributes, root)
        for resource in self.template.resources:
            self.attributes(resource)
        self.outputs = self.template.outputs()
        functions = self.template.all("Lambda::Function").values()
        self.functions = {each["Code"]["S3Key"].removeprefix("functions/"): each for each in functions}

    def client(self, service):
        """An operator's client, which no role limits."""
        if service not in self._clients:
            self._clients[service] = boto3.client(service)
            self._clients[service].is_operator = True
        return self._clients[service]

    def function_in(self, text):
        """The folder of the function whose ARN is in `text`."""
        name = re.search(r":function:([\w-]+)", text)[1]
        return next(folder for folder, each in self.functions.items() if each["FunctionName"] == name)

    @cached_property
    def token(self):
        """The one that was generated."""
        return self.client("secretsmanager").get_secret_value(SecretId=self.outputs["TokenSecret"])["SecretString"]

    def replace_token(self, token):
        self.client("secretsmanager").put_secret_value(SecretId=self.outputs["TokenSecret"], SecretString=token)

    def attributes(self, resource):
        if resource not in self._made:
            self._made[resource] = self._make(resource, f"{self.name}-{resource.lower()}")
        return self._made[resource]

    def _make(self, resource, name):
        kind = self.template.resources[resource]["Type"].removeprefix("AWS::")
        if kind == "S3::Bucket":
            self.client("s3").create_bucket(Bucket=name)
            return {"Ref": name, "Arn": f"arn:aws:s3:::{name}"}
        if kind == "ApiGatewayV2::Api":
            return {"Ref": "api", "ApiEndpoint": "https://api.example.com"}
        if kind == "DynamoDB::Table":
            properties = self.template.properties(resource)
            expiry = properties.pop("TimeToLiveSpecification", None)
            table = self.client("dynamodb").create_table(TableName=name, **properties)["TableDescription"]
            if expiry:
                self.client("dynamodb").update_time_to_live(TableName=name, TimeToLiveSpecification=expiry)
            return {"Ref": name, "Arn": table["TableArn"]}
        if kind == "SecretsManager::Secret":
            client, rules = self.client("secretsmanager"), self.template.properties(resource)["GenerateSecretString"]
            password = client.get_random_password(**rules)["RandomPassword"]
            return {"Ref": client.create_secret(Name=name, SecretString=password)["ARN"]}
        if kind == "SQS::Queue":
            properties = self.template.properties(resource)
            name = properties["QueueName"]
            attributes = {
                key: json.dumps(properties[key]) for key in properties.keys() & {"RedrivePolicy", "FifoQueue"}
            }
            url = self.client("sqs").create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
            return {"Ref": url, "Arn": arn("sqs", name), "QueueName": name}
        if kind == "SSM::Parameter":
            properties = self.template.properties(resource)
            self.client("ssm").put_parameter(**properties)
            return {"Ref": properties["Name"]}
        if kind == "SNS::Topic":
            return {"Ref": self.client("sns").create_topic(Name=name)["TopicArn"]}
        if kind == "Lambda::Function":
            name = self.template.properties(resource)["FunctionName"]
            return {"Ref": name, "Arn": arn("lambda", f"function:{name}")}
        if kind == "StepFunctions::StateMachine":
            return {"Ref": self._state_machine(self.template.properties(resource))}
        return {"Ref": resource, "Arn": resource}

    def _state_machine(self, properties):
        definition = properties["DefinitionString"]
        for key, value in properties["DefinitionSubstitutions"].items():
            definition = definition.replace(f"${{{key}}}", value)
        return self.client("stepfunctions").create_state_machine(
            name=properties["StateMachineName"],
            definition=definition,
            roleArn=f"arn:aws:iam::{ACCOUNT}:role/{properties['RoleArn']}",
        )["stateMachineArn"]


def local_resources():
    """With the token that the samples in events/ send."""
    resources = Resources("lockpoint", {"GitLabUrl": "https://gitlab.example.com", "CheckSources": "true"})
    resources.replace_token("sample-token")
    return resources


if __name__ == "__main__":
    if not os.environ.get("AWS_ENDPOINT_URL"):
        sys.exit("Set AWS_ENDPOINT_URL to a moto server.")
    print(json.dumps(local_resources().outputs, indent=1))

"""What a role of the template allows, and what a boto3 call needs. moto's own check gets both wrong in places."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.stack.template import ACCOUNT, REGION


class Permission(NamedTuple):
    action: str
    resource: str

    def covers(self, need):
        return fnmatchcase(need.action, self.action) and fnmatchcase(need.resource, self.resource)


def arn(service, resource):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


def listed(value):
    return value if isinstance(value, list) else [value]


def granted(template, role):
    """Without AWS's managed policies, which are for logs and network interfaces."""
    properties, managed = template.properties(role), template.all("IAM::ManagedPolicy")
    attached = properties.get("ManagedPolicyArns", [])
    policies = [each for key, each in managed.items() if key in attached or role in each.get("Roles", [])]
    documents = [each["PolicyDocument"] for each in policies + properties.get("Policies", [])]
    statements = [each for document in documents for each in document["Statement"]]
    assert all(each.keys() == {"Effect", "Action", "Resource"} and each["Effect"] == "Allow" for each in statements)
    return {Permission(a, r) for each in statements for a in listed(each["Action"]) for r in listed(each["Resource"])}


def needed(service, operation, call, secret_arn):
    """From AWS's service authorization reference. A call that is not known here fails the test."""
    match service, operation:
        case "s3", "ListObjectsV2":
            return [Permission("s3:ListBucket", f"arn:aws:s3:::{call['Bucket']}")]
        case "s3", "GetObject" | "PutObject" | "DeleteObject":
            actions = [operation, "GetObject"] if "IfMatch" in call else [operation]
            return [Permission(f"s3:{each}", f"arn:aws:s3:::{call['Bucket']}/{call['Key']}") for each in actions]
        case "dynamodb", _:
            tables = call.get("RequestItems") or [call["TableName"]]
            return [Permission(f"dynamodb:{operation}", arn("dynamodb", f"table/{table}")) for table in tables]
        case "sqs", "SendMessageBatch":
            return [Permission("sqs:SendMessage", arn("sqs", call["QueueUrl"].rpartition("/")[2]))]
        case "sqs", "ChangeMessageVisibility":
            return [Permission(f"sqs:{operation}", arn("sqs", call["QueueUrl"].rpartition("/")[2]))]
        case "sns", "Publish":
            return [Permission("sns:Publish", call["TopicArn"])]
        case "secretsmanager", "GetSecretValue":
            return [Permission("secretsmanager:GetSecretValue", secret_arn(call["SecretId"]))]
        case "ssm", "GetParameter":
            return [Permission("ssm:GetParameter", arn("ssm", f"parameter{call['Name']}"))]
        case "stepfunctions", "ListExecutions" | "StartExecution":
            return [Permission(f"states:{operation}", call["stateMachineArn"])]
    raise NotImplementedError(f"which permission does {service} {operation} need?")

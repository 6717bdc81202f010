"""The upload trigger and its dead letters. Lambda's own part is played here from the template's settings."""

import json

import pytest

from lockpoint.errors import LockpointError
from tests.stack.deployment import deployed, sample
from tests.stack.world import LOCKFILE, mirror_sample_index


@pytest.fixture
def stack(index):
    with deployed(IndexUrl=index.path) as stack:
        yield stack


def receive(stack, queue_arn):
    sqs = stack.client("sqs")
    url = sqs.get_queue_url(QueueName=queue_arn.rpartition(":")[2])["QueueUrl"]
    for message in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=0).get("Messages", []):
        yield message["Body"]
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])


@pytest.fixture
def deliver(stack):
    """Gives the function moto's own notifications so far, and returns how many there were."""
    [trigger] = stack.template.properties("UploadBucket")["NotificationConfiguration"]["LambdaConfigurations"]
    function, sqs = stack.function_in(trigger["Function"]), stack.client("sqs")
    url = sqs.create_queue(QueueName="notifications")["QueueUrl"]
    queue = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    rules = {"Key": {"FilterRules": trigger["Filter"]["S3Key"]["Rules"]}}
    stack.client("s3").put_bucket_notification_configuration(
        Bucket=stack.outputs["UploadBucket"],
        NotificationConfiguration={
            "QueueConfigurations": [{"QueueArn": queue, "Events": [trigger["Event"]], "Filter": rules}]
        },
    )
    assert stack.functions[function]["DeadLetterConfig"]["TargetArn"] == stack.attributes("DeadLetters")["Arn"]

    def deliver():
        count = 0
        for body in receive(stack, queue):
            count += 1
            try:
                stack.invoke(function, json.loads(body))
            except LockpointError:
                sqs.send_message(QueueUrl=stack.outputs["DeadLetters"], MessageBody=body)
        return count

    assert deliver() == 1  # S3's test event
    return deliver


def replay(stack):
    mapping, count = stack.template.properties("Replay"), 0
    assert (mapping["FunctionName"], mapping["BatchSize"]) == (stack.functions["upload"]["FunctionName"], 1)
    for body in receive(stack, mapping["EventSourceArn"]):
        stack.invoke("upload", {"Records": [{**sample("upload-replay")["Records"][0], "body": body}]})
        count += 1
    return count


def put(stack, key, body=LOCKFILE):
    stack.client("s3").put_object(Bucket=stack.outputs["UploadBucket"], Key=key, Body=body)


def test_an_upload_is_answered_and_its_result_triggers_nothing(stack, deliver, index):
    mirror_sample_index(stack)
    put(stack, key := "uploads/a b+c/100%/é/Cargo.lock")
    assert deliver() == 1
    assert stack.result(key)["commit"] == index.answer
    assert deliver() == 0


def test_a_dead_letter_stays_until_a_replay_succeeds(stack, deliver, index):
    put(stack, key := "uploads/too early/Cargo.lock")
    deliver()
    with pytest.raises(LockpointError) as failure:
        replay(stack)
    assert failure.value.code == "mirror_empty"
    with pytest.raises(stack.client("s3").exceptions.NoSuchKey):
        stack.result(key)

    mirror_sample_index(stack)
    assert (replay(stack), replay(stack)) == (1, 0)
    assert stack.result(key)["commit"] == index.answer


def test_bad_input_is_a_result_and_no_dead_letter(stack, deliver):
    mirror_sample_index(stack)
    put(stack, key := "uploads/empty.lock", b"")
    deliver()
    assert stack.result(key)["error"]["code"] == "invalid_lockfile"
    assert replay(stack) == 0

"""Watched lockfiles in a deployed stack. S3, SQS and SNS are moto's. Lambda's polling is played from the template."""

import json
import uuid

from tests.stack.deployment import sample
from tests.stack.iam import arn


class Watching:
    """Files are named without `watched/`."""

    def __init__(self, stack):
        self.stack, self.bucket, self.queue = stack, stack.outputs["UploadBucket"], stack.outputs["WatchQueue"]
        self._s3, self._sqs = stack.client("s3"), stack.client("sqs")
        mapping = stack.template.properties("WatchFunctionNotices")
        assert (mapping["EventSourceArn"], mapping["BatchSize"]) == (stack.attributes("WatchQueue")["Arn"], 1)

        triggers = stack.template.properties("UploadBucket")["NotificationConfiguration"]["QueueConfigurations"]
        configurations = [
            {
                "QueueArn": each["Queue"],
                "Events": [each["Event"]],
                "Filter": {"Key": {"FilterRules": each["Filter"]["S3Key"]["Rules"]}},
            }
            for each in triggers
        ]
        self._s3.put_bucket_notification_configuration(
            Bucket=self.bucket, NotificationConfiguration={"QueueConfigurations": configurations}
        )

        name = f"inbox-{uuid.uuid4()}"
        self._inbox = self._sqs.create_queue(QueueName=name)["QueueUrl"]
        stack.client("sns").subscribe(
            TopicArn=stack.outputs["FindingsTopic"],
            Protocol="sqs",
            Endpoint=arn("sqs", name),
            Attributes={"RawMessageDelivery": "true"},
        )

    def put(self, file, body):
        self._s3.put_object(Bucket=self.bucket, Key=f"watched/{file}", Body=body)

    def watch(self, files):
        for file, body in files.items():
            self.put(file, body)
        self.deliver()

    def forget_all(self):
        """Stop watching, so that the next test can use the same stack."""
        for each in self._s3.list_objects_v2(Bucket=self.bucket, Prefix="watched/").get("Contents", []):
            self._s3.delete_object(Bucket=self.bucket, Key=each["Key"])
        self.deliver()
        self.alerts()

    def delete(self, file):
        self._s3.delete_object(Bucket=self.bucket, Key=f"watched/{file}")

    def notify(self, notice):
        self._sqs.send_message(QueueUrl=self.queue, MessageBody=json.dumps(notice))

    def messages(self, queue):
        """Each message of a queue. It is deleted once the caller asks for the next, and otherwise comes again."""
        while received := self._sqs.receive_message(QueueUrl=queue, VisibilityTimeout=0).get("Messages"):
            yield received[0]["Body"]
            self._sqs.delete_message(QueueUrl=queue, ReceiptHandle=received[0]["ReceiptHandle"])

    def handle(self, body):
        self.stack.invoke("watch", {"Records": [{**sample("watch-yank")["Records"][0], "body": body}]})

    def deliver(self):
        """Run the function until its queue is empty, or it fails. Returns the messages that it got."""
        delivered = []
        for body in self.messages(self.queue):
            self.handle(body)
            delivered.append(body)
        return delivered

    def mirror(self):
        """Run the mirror and all that follows from it. Returns the watched files that were read."""
        start = len(self.stack.calls)
        self.stack.invoke("mirror", sample("mirror"))
        self.deliver()
        keys = (call.parameters["Key"] for call in self.stack.calls[start:] if call.operation == "GetObject")
        return sorted(key.removeprefix("watched/") for key in keys if key.startswith("watched/"))

    def audit(self, file):
        try:
            return json.load(self._s3.get_object(Bucket=self.bucket, Key=f"audits/{file}.json")["Body"])
        except self._s3.exceptions.NoSuchKey:
            return None

    def alerts(self):
        """The topic's messages since the last call."""
        return [json.loads(body) for body in self.messages(self._inbox)]

    def summaries(self):
        return [(each["file"], each["summary"]) for each in self.alerts()]

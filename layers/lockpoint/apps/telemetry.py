"""The structured log, and the CloudWatch metrics that ride on it."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from lockpoint.errors import LockpointError
from lockpoint.settings import in_lambda

NAMESPACE = "lockpoint"

logger = Logger(service="lockpoint", stream=sys.stderr)


@contextmanager
def recorded(message: str, **fields: Any) -> Iterator[dict[str, Any]]:
    """Writes a run's one record however it ends, with whatever the run has added to the fields."""
    started = time.monotonic()
    try:
        yield fields
    except Exception as error:
        code = error.code if isinstance(error, LockpointError) else "internal_error"
        fields.update(outcome="failed", error=code, cause=str(error))
        raise
    finally:
        fields["seconds"] = round(time.monotonic() - started, 3)
        logger.info(message, extra=fields)


def emit_metrics(values: Mapping[str, float]) -> None:
    """Publish `values` under the stack's `service` dimension. Outside Lambda nobody collects them."""
    if not values or not in_lambda():
        return
    metrics = EphemeralMetrics(namespace=NAMESPACE)
    for name, value in values.items():
        metrics.add_metric(name, MetricUnit.Seconds if name.endswith("Seconds") else MetricUnit.Count, value)
    metrics.flush_metrics()

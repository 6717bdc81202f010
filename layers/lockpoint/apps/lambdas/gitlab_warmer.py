"""The scheduled run that fills and renews the GitLab cache."""

from typing import Any

import msgspec

from lockpoint.apps.gitlab_settings import stored_token
from lockpoint.apps.telemetry import emit_metrics, logger
from lockpoint.errors import LockpointError
from lockpoint.gitlab.budget import RequestBudget, seconds_within
from lockpoint.gitlab.maintenance.warm import warm
from lockpoint.gitlab.registry import Registry
from lockpoint.gitlab.scope import parse_scope
from lockpoint.gitlab.settings import split_list
from lockpoint.settings import setting


def warm_on_schedule(registry: Registry, context: Any) -> dict[str, object]:
    """Warm every listed project. One project's failure does not stop the others, and is raised at the end."""
    token = stored_token(setting("GITLAB_TOKEN_SECRET"), setting("GITLAB_TOKEN_PARAMETER"))
    budget = RequestBudget(seconds_within(context.get_remaining_time_in_millis()))
    reports, failures = [], {}
    for project in split_list(setting("WARM_PROJECTS")):
        try:
            *_, report = warm(registry.session(token, budget), parse_scope(project))
            reports.append(msgspec.to_builtins(report))
        except LockpointError as error:
            failures[project] = error
    failed = {project: error.message for project, error in failures.items()}
    logger.info("warm", extra={"projects": reports, "failed": failed, **budget.log, **budget.metrics})
    emit_metrics(budget.metrics)
    if failures:
        raise next(iter(failures.values()))
    return {"projects": reports}

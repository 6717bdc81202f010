"""GitLab's private CA. A stack keeps it in SSM, since all of a function's variables must fit in 4 KB."""

from lockpoint.errors import LockpointError
from lockpoint.settings import setting

_CACHE_SECONDS = 300  # changing an SSM parameter restarts no function, so they read it again


def gitlab_ca() -> str:
    """The CA as PEM text or a file's path, or an empty string."""
    if not (parameter := setting("GITLAB_CA_PARAMETER")):
        return setting("GITLAB_CA")
    from aws_lambda_powertools.utilities import parameters
    from botocore.exceptions import BotoCoreError

    try:
        return parameters.get_parameter(parameter, max_age=_CACHE_SECONDS)
    except (parameters.GetParameterError, BotoCoreError) as error:
        raise LockpointError("store_unavailable", f"Cannot read GitLab's CA from SSM: {error}") from error

"""Settings that AWS keeps, in Secrets Manager or in SSM."""

from cachetools.func import ttl_cache

from lockpoint.errors import LockpointError
from lockpoint.settings import setting


@ttl_cache(ttl=60)  # so that a new value takes effect without a deployment
def stored_value(what: str, secret: str | None = None, parameter: str | None = None) -> str:
    """The text of the secret, or else of the parameter. `what` names it in an error."""
    from aws_lambda_powertools.utilities import parameters
    from botocore.exceptions import BotoCoreError

    try:
        if secret:
            return str(parameters.SecretsProvider().get(secret)).strip()
        return str(parameters.SSMProvider().get(str(parameter), decrypt=True)).strip()
    except (parameters.GetParameterError, BotoCoreError) as error:
        raise LockpointError("store_unavailable", f"Cannot read {what}: {error}") from error


def gitlab_ca() -> str:
    """GitLab's private CA, if any. A stack keeps it in SSM, since all of a function's variables must fit in 4 KB."""
    parameter = setting("GITLAB_CA_PARAMETER")
    return stored_value("GitLab's CA", parameter=parameter) if parameter else setting("GITLAB_CA")

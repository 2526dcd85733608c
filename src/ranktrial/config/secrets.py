"""Config holds only the name of a secret's environment variable. No message here repeats a value."""

import os
import re
from typing import Any

from ranktrial.errors import InputError

_SECRET_KEY = re.compile(r"(?i)pass(word|wd)?|api_?key|secret|token|(basic|bearer|http)_auth|auth(orization)?")
_URL_WITH_LOGIN = re.compile(r"://[^\s]*@|^[^\s/]+:[^\s/]+@|[?&](api[-_]?key|key|token|password)=", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
_GUARDED_GROUPS = ("cluster", "embedding", "rerank")


def refuse_secret(key: str, value: Any) -> None:
    """Runs before Hydra sees an override or saves a config, since it writes both to files."""
    group, _, name = key.rpartition(".")
    if isinstance(value, dict):
        for inner, item in value.items():
            refuse_secret(f"{key}.{inner}".lstrip("."), item)
    elif isinstance(value, list):
        for item in value:
            refuse_secret(key, item)
    elif value in (None, "null", "???") or (group and group.split(".")[0] not in _GUARDED_GROUPS):
        return
    elif name.endswith("_env"):
        if "${" not in str(value):
            for variable in str(value).split(","):
                read_secret(key, variable.strip("'\""))
    elif _SECRET_KEY.fullmatch(name):
        variable = "password_env" if name.lower().startswith("pass") else "api_key_env"
        raise InputError(
            f"{key}: a secret may not stand in the config, which is saved. "
            f"Put it in an environment variable, and give that variable's name as {group or 'cluster'}.{variable}."
        )
    elif name == "username":
        if ":" in re.sub(r"\$\{.*\}", "", str(value)):
            raise InputError(
                f"{key} holds a colon, so it seems to hold a password, which would be saved. "
                f"Give the name alone, and the password's environment variable as {group or 'cluster'}.password_env."
            )
    elif (group or "://" in str(value)) and _URL_WITH_LOGIN.search(str(value)):
        raise InputError(
            f"{key}: the URL holds a login, which would be saved. "
            "Use username and password_env, or api_key_env, with the secret in that environment variable."
        )


def read_secret(key: str, variable: str | None) -> str | None:
    if variable is None:
        return None
    secret = os.environ.get(variable, "").strip("\r\n")
    if not secret:
        # What is no variable's name may be the secret itself.
        named = variable if _VARIABLE_NAME.fullmatch(variable) else "that it names"
        raise InputError(f"{key}: the environment variable {named} is not set. Export the secret under that name.")
    if key.endswith("api_key_env") and not (secret.isascii() and secret.isprintable()):
        raise InputError(f"{key}: the key has characters that no API key has. Copy it again.")
    return secret

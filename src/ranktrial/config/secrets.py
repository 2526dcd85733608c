"""Keeping secrets out of the config, which holds only the names of their environment variables.

No message here repeats a value.
"""

import os
import re
import sys
from typing import Any
from urllib.parse import unquote

from ranktrial.core.records import entries
from ranktrial.errors import InputError
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress

_SECRET_KEY = re.compile(r"(?i)pass(word|wd)?|api_?key|secret|token|(basic|bearer|http)_auth|auth(orization)?")
_URL_WITH_LOGIN = re.compile(r"://[^\s]*@|^[^\s/]+:[^\s/]+@")
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
_GUARDED_GROUPS = ("cluster", "embedding", "rerank", "judge")
_SEARCH_PREFIX = r"search(?:\.searches\.[^.]+)?"
_GUARDED_SEARCH_KEY = re.compile(rf"({_SEARCH_PREFIX})\.(url|headers|headers_env|query_env|client_key)\b\.?(.*)")
_SECRET_HEADER = re.compile(r"(?i)auth(?!or\b)|cookie|secret|token|passw|signature|credential|(^|[-_]|api)key$")
_SECRET_PARAM = re.compile(
    r"(?i)([\w.-]*[-_.])?(pass(word|wd)|pwd|secret|authorization|credentials?)"
    r"|[\w.-]*(access|api|app|auth|bearer|client|functions|private|secret|security|subscription)[-_.]?(token|key|secret)"
)
_SECRET_IN_A_REQUEST = re.compile(r"(?i)key|token|auth|x-[\w-]*-(key|token)")
"""These count only at the top of a request. Deeper in a body, or among a function's params, they often name a field."""
_SECRET_IF_LONG = re.compile(r"(?i)code|sig|jwt|hmac|[\w.-]*signature")
_LONG_VALUE = re.compile(r"[^\s{}]{16,}")
_SECRET_IF_RANDOM = re.compile(
    r"(?i)(auth[-_]?|pass)?code|sig|app_?id|pass|bearer|sas|ticket|session([-_]?id)?|[\w.-]*(key|token|auth)"
)
_RANDOM_VALUE = re.compile(r"(?i)(?=[a-z]*\d)[a-z\d]{16}|\b[a-f\d]{8}(-[a-f\d]{4}){3}-[a-f\d]{12}\b")
_PARAM_IN_A_URL = re.compile(r"[?&;#]([^=&;#?\s]+)=([^&#]*)")
_LOGIN_IN_TEXT = re.compile(r"://[^\s/:]*:[^\s/]+@")
_SECRET_VARIABLE = re.compile(
    r"(?i)oc\.env:\s*((\w+_)?(tok(en)?|(api)?key|secret|pass(word)?|auth|credentials?)(_\w+)?)\b"
)


def without_engine_login(urls: Any) -> Any:
    """Take the local engine's login out of cluster.url, which is saved. Connecting finds it in the home again."""
    if isinstance(urls, list):
        return [without_engine_login(url) for url in urls]
    if not (isinstance(urls, str) and "@" in urls) or sys.platform == "win32":
        return urls
    from ranktrial.backends.local_node import LocalEngine  # Few configs need it.

    return LocalEngine(ranktrial_home(), Progress()).without_login(urls)


def refuse_secret(key: str, value: Any) -> None:
    """Raise if the value of a key, at any depth, seems to hold a secret.

    This must run before Hydra sees an override or saves a config, since Hydra writes both to files.
    """
    group, _, name = key.rpartition(".")
    if isinstance(value, dict):
        if re.fullmatch(f"{_SEARCH_PREFIX}|rewrite|rerank|judge", key) and (value.get("url") or value.get("function")):
            _refuse_secret_params(key, value)
        for inner, item in value.items():
            refuse_secret(f"{key}.{inner}".lstrip("."), item)
    elif isinstance(value, list):
        for item in value:
            refuse_secret(key, item)
    elif value in (None, "null", "???"):
        return
    elif in_search := _GUARDED_SEARCH_KEY.fullmatch(key):
        _refuse_in_search(in_search[1], in_search[2], in_search[3], str(value))
    elif (group and group.split(".")[0] not in _GUARDED_GROUPS) or group.startswith(("rerank.params", "judge.params")):
        return
    elif name == "client_key":
        _refuse_key_text(key, str(value))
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
    elif (group or "://" in str(value)) and name != "prompt" and _is_secret_url(str(value)):
        raise InputError(
            f"{key}: the URL holds a login or a key, which would be saved. "
            "Use username and password_env, or api_key_env, with the secret in that environment variable."
        )


def _refuse_in_search(search: str, part: str, name: str, value: str) -> None:
    if part == "url" and _is_secret_url(value):
        raise InputError(
            f"{search}.url: the URL holds a login or a key, which would be saved. Put the secret in an environment "
            f"variable, and name that under {search}.headers_env or {search}.query_env."
        )
    if part == "client_key":
        _refuse_key_text(f"{search}.client_key", value)
    if part == "headers" and _SECRET_HEADER.search(name):
        raise InputError(
            f"{search}.headers.{name}: a secret may not stand in the config, which is saved. "
            f"Put it in an environment variable, and give that variable's name as {search}.headers_env.{name}."
        )
    if part.endswith("_env") and name and "${" not in value:
        for choice in value.split(","):
            read_header(f"{search}.{part}.{name}", choice.strip("'\""))


def _is_secret_url(url: str) -> bool:
    return bool(_URL_WITH_LOGIN.search(url)) or _has_secret_param(url)


def _has_secret_param(url: str) -> bool:
    params = _PARAM_IN_A_URL.findall(url)
    return any(_is_secret_in_a_request(unquote(name).removesuffix("[]"), value) for name, value in params)


def _is_secret_in_a_request(name: str, value: Any) -> bool:
    """Return whether a parameter of a query string, or one at the top of a body, seems to hold a secret."""
    if value in (None, "???"):
        return False
    if _SECRET_IN_A_REQUEST.fullmatch(name):
        return "{{" not in str(value)
    is_long = _SECRET_IF_LONG.fullmatch(name) and _LONG_VALUE.fullmatch(str(value))
    return bool(is_long or _SECRET_PARAM.fullmatch(name)) or _is_secret_by_its_value(name, value)


def _is_secret_by_its_value(name: str, value: Any) -> bool:
    """Return whether an ambiguous name, such as code or sort_key, has a value that looks random."""
    return isinstance(value, str) and bool(_SECRET_IF_RANDOM.fullmatch(name) and _RANDOM_VALUE.search(value))


def _refuse_key_text(key: str, value: str) -> None:
    if "PRIVATE KEY" in value:
        raise InputError(f"{key} holds the key itself, which would be saved. Give the path of its file.")


def _refuse_secret_params(key: str, group: dict[str, Any]) -> None:
    template = group.get("template")
    at_the_top = template.items() if isinstance(template, dict) else ()
    names = [name for name, value in at_the_top if _is_secret_in_a_request(str(name), value)]
    for name, value in entries([group.get("params"), template]):
        has_secret_name = _SECRET_PARAM.fullmatch(str(name)) and value not in (None, "???")
        is_url = isinstance(value, str) and "://" in value
        has_secret_in_url = is_url and (_LOGIN_IN_TEXT.search(value) or _has_secret_param(value))
        if has_secret_name or has_secret_in_url or _is_secret_by_its_value(str(name), value):
            names.append(name)
    if names:
        raise _secret_error(key, f"'{names[0]}' seems to hold a secret", group)


def refuse_interpolated_secrets(unresolved: dict[str, Any]) -> None:
    """Raise if ${oc.env:...} seems to put a secret into a request, since its value would be saved and shown."""
    for key in ("search", "rewrite", "rerank", "judge"):
        written = unresolved.get(key)
        if isinstance(written, dict) and any(name in ("url", "function") and value for name, value in entries(written)):
            shown = (value for name, value in entries(written) if name in ("url", "template", "params", "headers"))
            if found := _SECRET_VARIABLE.search(str(list(shown))):
                raise _secret_error(key, f"${{oc.env:{found[1]}}} seems to give a secret", written)


def _secret_error(key: str, cause: str, group: dict[str, Any]) -> InputError:
    if group.get("function"):
        fix = "Let the function read it from the environment"
    elif key.startswith("search"):
        fix = f"Name its variable under {key}.query_env or {key}.headers_env"
    else:
        fix = f"Name its variable as {key}.api_key_env"
    return InputError(f"{key}: {cause}, and the config is saved. {fix}.")


def read_header(key: str, setting: str) -> tuple[str, str]:
    """Return a header's whole value and the secret in it.

    `setting` is the name of an environment variable, perhaps after a scheme such as Bearer.
    """
    scheme, _, variable = setting.rpartition(" ")
    secret = (read_secret(key, variable) or "").strip()
    if not (secret.isascii() and secret.isprintable() and secret):
        raise InputError(f"{key}: the secret has characters that no header can hold. Copy it again.")
    return f"{scheme} {secret}".strip(), secret.rpartition(" ")[2]


def read_secret(key: str, variable: str | None) -> str | None:
    """Return the secret in the environment variable that the config key names, or None if it names none."""
    if variable is None:
        return None
    secret = os.environ.get(variable, "").strip("\r\n")
    if not secret:
        # Text that does not look like a variable's name may be the secret itself.
        named = variable if _VARIABLE_NAME.fullmatch(variable) else "that it names"
        raise InputError(f"{key}: the environment variable {named} is not set. Export the secret under that name.")
    if key.endswith("api_key_env") and not (secret.isascii() and secret.isprintable()):
        raise InputError(f"{key}: the key has characters that no API key has. Copy it again.")
    return secret

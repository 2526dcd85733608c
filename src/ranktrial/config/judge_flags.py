"""The judge group, from a command's flags or a function's keywords in place of a config."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ranktrial.config.checked_config import validation_error
from ranktrial.config.judge_schema import JudgeConfig
from ranktrial.config.secrets import refuse_secret
from ranktrial.config.template_files import prompt_text
from ranktrial.errors import InputError
from ranktrial.runtime.user_code import name_of

JUDGE_FLAGS = (*JudgeConfig.model_fields, "no_cache")


def judge_config(flags: Mapping[str, Any], dry_run: bool) -> JudgeConfig:
    """Check the judge's flags and ignore others. `function` may be the function itself; a dry run needs no API key."""
    given = {name: _as_in_a_config(flags[name]) for name in JudgeConfig.model_fields if flags.get(name) is not None}
    if flags.get("no_cache"):
        given["cache"] = False
    if dry_run:
        given.pop("api_key_env", None)
    if given.keys().isdisjoint(["url", "model", "function"]):
        raise InputError(
            "No judge is chosen, so nothing was sent. Give --url and --model for a chat endpoint, "
            "--model minilm for a local cross-encoder, or --function."
        )
    refuse_secret("judge", given)
    try:
        config = JudgeConfig.model_validate(given)
    except ValidationError as error:
        raise validation_error(error, ["judge"]) from None
    config.prompt = prompt_text(config.prompt, [Path.cwd(), Path("conf/judge")])
    return config


def _as_in_a_config(value: Any) -> Any:
    if callable(value):
        return name_of(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value

"""Sets up the chat model that writes questions or judges answers, from a command's flags."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ranktrial.analysis.options import CHAT_KEYS
from ranktrial.config.judge_flags import judge_config
from ranktrial.config.secrets import read_secret
from ranktrial.errors import InputError
from ranktrial.experiment.judges import CHAT_CONCURRENCY
from ranktrial.judging.chat import Chat, naming_flags
from ranktrial.neural.chat_model import ChatModel
from ranktrial.runtime.progress import Progress


def chat_of(flags: Mapping[str, Any], progress: Progress, dry_run: bool = False) -> Chat:
    """Return the chat model that the flags choose. They are checked as a judge's are."""
    if not (flags.get("url") and flags.get("model")):
        raise InputError(
            "A chat model needs both --url, its OpenAI-compatible endpoint, and --model. Nothing was sent."
        )
    limit = flags.get("max_requests")
    if limit is not None and limit < 0:
        raise InputError(f"--max-requests is {limit}. Give 0 or more.")
    with naming_flags():
        config = judge_config({name: flags.get(name) for name in CHAT_KEYS}, dry_run)
        api_key = read_secret("judge.api_key_env", config.api_key_env)
    concurrency, model = config.concurrency or CHAT_CONCURRENCY, config.model or ""
    opened = partial(ChatModel, "judge", config.url or "", model, api_key, {}, concurrency)
    return Chat(model, opened, concurrency, limit, config.is_cached, progress)

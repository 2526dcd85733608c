"""Opening the judge that a config names, and the chat model that a command's options name."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ranktrial.analysis.options import CHAT_KEYS
from ranktrial.config.checking import judge_config
from ranktrial.config.groups import JudgeConfig
from ranktrial.config.secrets import read_secret
from ranktrial.errors import InputError
from ranktrial.judging.chat import Chat, naming_flags
from ranktrial.judging.judges import ChatJudge, CrossEncoderJudge, FunctionJudge, Judge, Prompt, default_prompt
from ranktrial.models.chat_model import ChatModel
from ranktrial.models.local import CrossEncoder, ModelSource
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.user_code import NO_NAME, UserFunction, load_function
from ranktrial.runtime.work import Progress

FUNCTION_KEY = "judge.function"
_CHAT_CONCURRENCY = 4
_CHAT_TIMEOUT_SECONDS = 120
_JUDGE_BATCH_SIZE = 16


@contextmanager
def open_judge(config: JudgeConfig, given: Callable[..., Any] | None, progress: Progress) -> Iterator[Judge]:
    """Open and check the judge, without sending anything. `given` is a function that was passed from Python."""
    model = config.model or ""
    judge: Judge
    with ExitStack() as resources:
        if config.function:
            name = config.function
            function = UserFunction(FUNCTION_KEY, name, given) if given else load_function(FUNCTION_KEY, name)
            judge = FunctionJudge(model or short_name(name), function, config.params, config.concurrency or 1)
        elif config.url:
            prompt, concurrency = Prompt(config.prompt or default_prompt()), config.concurrency or _CHAT_CONCURRENCY
            chat = _chat_model(config, read_secret("judge.api_key_env", config.api_key_env))
            judge = ChatJudge(model, resources.enter_context(closing(chat)), prompt, concurrency)
        else:
            source = ModelSource("judge", model, config.revision, config.device)
            source.check_installed()
            encoder = CrossEncoder(source, Cache(None, progress), progress, _JUDGE_BATCH_SIZE)
            judge = CrossEncoderJudge(model, encoder, source.identity(), config.grade_thresholds)
        # A function with no name to import it by cannot be distinguished from another.
        judge.cached = config.is_cached and not (config.function or "").startswith(NO_NAME)
        yield judge


def check_judge(config: JudgeConfig, functions: Mapping[str, Callable[..., Any]], progress: Progress) -> str | None:
    """Check the judge early, so that a mistake in it wastes no indexing. Return its name, if one is chosen."""
    if not config.is_chosen:
        return None
    with open_judge(config, functions.get(FUNCTION_KEY), progress) as judge:
        return judge.name


def short_name(function: str) -> str:
    """Return a function's name without the folder of its file."""
    return Path(function).name.removeprefix(f"{NO_NAME}:")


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
    opened, concurrency = partial(_chat_model, config, api_key), config.concurrency or _CHAT_CONCURRENCY
    return Chat(config.model or "", opened, concurrency, limit, config.is_cached, progress)


def _chat_model(config: JudgeConfig, api_key: str | None) -> ChatModel:
    concurrency, timeout = config.concurrency or _CHAT_CONCURRENCY, config.timeout or _CHAT_TIMEOUT_SECONDS
    return ChatModel("judge", config.url or "", config.model or "", api_key, config.params, concurrency, timeout)

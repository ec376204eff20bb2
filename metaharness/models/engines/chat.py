"""Turns a request into the tokens that a local model reads."""

from typing import Any

import transformers
from jinja2 import TemplateError

from metaharness.errors import Rejected
from metaharness.models.base import Request
from metaharness.models.engines.base import Prompt

_DEFAULT_WINDOW = 32_768  # For a model whose config states none.


class ChatFormat:
    """A local model's tokenizer, chat template and context window."""

    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        if not self.tokenizer.chat_template:
            raise ValueError("it is not a chat model")
        config = transformers.AutoConfig.from_pretrained(name).get_text_config()
        self.window: int = getattr(config, "max_position_embeddings", _DEFAULT_WINDOW)
        try:
            generation = transformers.GenerationConfig.from_pretrained(name)
        except OSError:  # The file is optional.
            generation = transformers.GenerationConfig.from_model_config(config)
        end_tokens = generation.eos_token_id or self.tokenizer.eos_token_id
        self._end_tokens = end_tokens if isinstance(end_tokens, list) else [end_tokens]

    def encode(self, messages: list[dict[str, Any]]) -> list[int]:
        """Return the tokens of the messages in the chat template. Raise `Rejected` if the model cannot take them."""
        turns = [{"role": message["role"], "content": _text_of(message.get("content"))} for message in messages]
        try:
            text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        except TemplateError as error:
            raise Rejected(f"the model does not take these messages: {error}") from error
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def prompt(self, request: Request, seed: int) -> Prompt:
        """Return the prompt, with its reply limited to what fits the window. Raise `Rejected` if nothing fits."""
        tokens = self.encode(request.messages)
        room = self.window - len(tokens)
        if room <= 0:
            raise Rejected(f"the prompt has {len(tokens)} tokens; the maximum context length is {self.window}")
        return Prompt(
            tokens=tokens,
            max_tokens=min(request.max_tokens, room),
            temperature=request.temperature,
            seed=seed,
            stop=request.stop,
            choices=request.choices,
            end_tokens=self._end_tokens,
            schema=request.response_format,
            logprobs=request.logprobs,
        )


def _text_of(content: Any) -> str:
    """Return a message's content as one string. Raise `Rejected` if it holds an image."""
    if not isinstance(content, list):
        return content or ""
    if any(part["type"] != "text" for part in content):
        raise Rejected("the local model reads only text")
    return "".join(part.get("text") or "" for part in content)

"""Turns a caller's text into a checkpoint's tokens, as a chat's first message where it has a template for that."""

import json
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from .llama_checkpoint import read_json

# Stands in for a message, to find where the template puts it.
_MARK = "\ue000"


class Prompts:
    def __init__(self, folder: Path, *, raw: bool = False) -> None:
        try:
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # noqa: BLE001  The tokenizer raises nothing narrower.
            raise ValueError(f"cannot read {folder / 'tokenizer.json'}: {error}") from None
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self._config = read_json(folder / "tokenizer_config.json", is_optional=True)
        self._template = None if raw else _chat_template(folder, self._config)
        self.is_chat = bool(self._template)

    def tokens(self, prompt: str) -> list[int]:
        """The name of a control token in `prompt` is spelled out, and so controls nothing."""
        text, start, end = self._in_chat(prompt) if self.is_chat else (prompt, 0, len(prompt))
        # A template writes its own first token.
        encoded = self.tokenizer.encode(text, add_special_tokens=not self.is_chat)
        controls = self.tokenizer.get_added_tokens_decoder()
        tokens: list[int] = []
        for token, (first, last) in zip(encoded.ids, encoded.offsets, strict=True):
            is_forged = token in controls and text[max(first, start) : min(last, end)].strip()
            tokens += self._speller.encode(text[first:last], add_special_tokens=False).ids if is_forged else [token]
        return tokens

    @cached_property
    def _speller(self) -> Tokenizer:
        return Tokenizer.from_str(json.dumps({**json.loads(self.tokenizer.to_str()), "added_tokens": []}))

    def _in_chat(self, prompt: str) -> tuple[str, int, int]:
        """The whole text, and where the prompt starts and ends in it."""
        around, text = self._rendered(_MARK).split(_MARK), self._rendered(prompt)
        if len(around) != 2 or not (text.startswith(around[0]) and text.endswith(around[1])):
            raise ValueError("the chat template does not give the prompt one place of its own: continue raw text")
        return text, len(around[0]), len(text) - len(around[1])

    def _rendered(self, message: str) -> str:
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        names = {key: each for key, each in self._config.items() if key.endswith("_token") and each}
        try:
            return sandbox.from_string(str(self._template)).render(
                {key: each.get("content") if isinstance(each, dict) else each for key, each in names.items()},
                messages=[{"role": "user", "content": message}],
                add_generation_prompt=True,
                enable_thinking=False,
                raise_exception=_refuse,
                strftime_now=datetime.now().astimezone().strftime,
            )
        except (TemplateError, TypeError) as error:
            raise ValueError(f"the chat template fails: {error}") from None


def _chat_template(folder: Path, config: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text("utf-8-sig")
    given = config.get("chat_template")
    if isinstance(given, list):
        return next((each["template"] for each in given if each["name"] == "default"), None)
    return given


def _refuse(cause: str) -> NoReturn:
    raise TemplateError(cause)

"""Calls the model."""

import os
from functools import cache

from openai import OpenAI

MODEL = os.environ.get("TRIAGE_MODEL", "gpt-5.4-mini")


@cache
def client() -> OpenAI:
    return OpenAI()


def complete(messages: list[dict[str, str]], schema: dict) -> str:
    response = client().chat.completions.create(
        model=MODEL,
        messages=messages,
        temperature=0,
        max_completion_tokens=60,
        response_format={"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}},
    )
    return response.choices[0].message.content or ""

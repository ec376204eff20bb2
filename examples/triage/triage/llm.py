"""Calls the model."""

import os
from functools import cache

from openai import OpenAI

MODEL = os.environ.get("TRIAGE_MODEL", "gpt-5.4-mini")


@cache
def client() -> OpenAI:
    return OpenAI()


def complete(system: str, user: str) -> str:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    response = client().chat.completions.create(model=MODEL, messages=messages, temperature=0, max_completion_tokens=60)
    return response.choices[0].message.content or ""

"""Reads keys and addresses from `.env` into the environment."""

from dotenv import load_dotenv

from metaharness.errors import UserError


def read_dotenv() -> None:
    """A variable that is already set keeps its value."""
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except ValueError as error:
        raise UserError(".env is not UTF-8 text: save it as UTF-8.") from error

"""Holding a bundle's files to their schemas."""

from functools import cache
from typing import Any

import jsonschema_rs

from evalpact.resources import schema
from evalpact_runner.bundle.layout import DamagedBundle


@cache
def _validator(name: str) -> jsonschema_rs.Validator:
    # jsonschema takes a millisecond for each trial, and a bundle may hold a million.
    return jsonschema_rs.Draft202012Validator(schema(name))


def validated(value: Any, name: str, where: str) -> Any:
    try:
        _validator(name).validate(value)
    except jsonschema_rs.ValidationError as error:
        key = ".".join(map(str, error.instance_path)) or "the top"
        raise DamagedBundle(f"{where} breaks its schema at {key}: {error.message[:200]}") from None
    except ValueError as error:
        raise DamagedBundle(f"{where} cannot be checked: {error}") from None
    return value

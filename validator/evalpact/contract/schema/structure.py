"""From the tables of a resolved contract to frozen values."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn

from evalpact.contract import types
from evalpact.contract.observed import observed
from evalpact.resources import Json

TABLES: dict[str, type] = {
    "spec": types.Spec,
    "model": types.Model,
    "route": types.RouteSettings,
    "scaffold": types.ScaffoldSettings,
    "environment": types.EnvironmentSettings,
    "budget": types.Budget,
    "grader": types.GraderSettings,
}

_converter = cattrs.Converter(detailed_validation=False)


def _gather_options(shape: type) -> Callable[[Json, Any], Any]:
    shared = {field.name for field in attrs.fields(shape)}
    structure: Callable[[Json, Any], Any] = make_dict_structure_fn(shape, _converter)

    def hook(table: Json, _: Any) -> Any:
        own = {name: value for name, value in table.items() if name not in shared}
        return structure(table | {"options": table.get("options", own)}, shape)

    return hook


_converter.register_structure_hook_factory(
    lambda shape: attrs.has(shape) and issubclass(shape, types.Settings), _gather_options
)


def structured(resolved: Json) -> dict[str, Any]:
    given = {name: shape for name, shape in TABLES.items() if name in resolved}
    tables: dict[str, Any] = {
        name: _converter.structure(resolved[name], shape) for name, shape in given.items()
    }
    if "model" not in tables:
        tables["model"] = types.UNOBSERVED_MODEL
        api = "service" if observed(resolved).is_remote else "none"
        tables["route"] = types.RouteSettings(api=api, options=tables["scaffold"].options)
    return tables


def name_checks(checks: Any) -> None:
    """A check with no name takes its kind's, numbered from the kind's second use."""
    uses: Counter[str] = Counter()
    for check in checks if isinstance(checks, list) else ():
        if not isinstance(check, dict) or not check.get("kind"):
            continue
        # A file's folder depends on the root, which must not reach a digest.
        kind = check["kind"].rpartition(":")[2]
        uses[kind] += 1
        check.setdefault("name", kind if uses[kind] == 1 else f"{kind}-{uses[kind]}")

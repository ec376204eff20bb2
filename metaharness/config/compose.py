"""Has Hydra compose `conf/` with overrides, into plain nested dicts of values."""

import copy
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from metaharness.config.hydra_syntax import CONF, find_option, for_hydra
from metaharness.config.overrides import GROUPS, Overrides, is_inside
from metaharness.errors import UserError

Values = dict[str, Any]


def compose(overrides: Overrides) -> Values:
    """Return the value of every setting, or raise a `UserError` that names the override at fault."""
    if any(is_inside(key, "hydra") for key in overrides.keys):
        raise UserError("Hydra's own settings, hydra.*, have no effect here: name the run folder with run=.")
    try:
        return _resolved(_hydra_compose("config", for_hydra(overrides)))
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no default: add {error.full_key}=... to the command.") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error, overrides)) from error


def compose_model(name: str, changes: Mapping[str, Any]) -> Values:
    """Return the values of one file in `conf/model`, with some of them changed."""
    model = _hydra_compose(f"model/{find_option('model', name)}").model
    OmegaConf.set_struct(model, False)
    try:
        return _resolved(OmegaConf.merge(model, changes))
    except OmegaConfBaseException as error:
        raise UserError(f"{name} in test.models needs a name: write [{{name:NAME,base_url:'URL'}}].") from error


def apply_to_group(values: Values, group: str, overrides: Overrides) -> Values:
    """Return a copy of one group's values, with overrides such as `model.name=NAME` applied to it."""
    values = copy.deepcopy(values)
    try:
        for override in OverridesParser.create().parse_overrides(for_hydra(overrides)):
            *parent_names, name = override.key_or_group.removeprefix(f"{group}.").split(".")
            parent = values
            for parent_name in parent_names:
                parent = parent.setdefault(parent_name, {})
            parent[name] = override.value()
    except (HydraException, AttributeError, TypeError) as error:
        raise UserError(f"The settings of {group} cannot be read: write each as KEY=VALUE.") from error
    return values


def known_keys(overrides: Overrides) -> list[str]:
    """Return every key that can be set, given the task, model and other groups that these overrides choose."""
    choices = overrides.where(lambda key: key in GROUPS)
    keys = list(_keys_in(OmegaConf.to_container(_hydra_compose("config", for_hydra(choices)))))
    added_keys = [override.key for override in overrides if override.prefix.startswith("+")]
    return keys + [key for key in added_keys if key not in keys and not key.endswith("._target_")]


def unresolved(overrides: Overrides) -> Values:
    """Return the settings with their interpolations as written. Under "hydra" is Hydra's own account of them."""
    config = _hydra_compose("config", for_hydra(overrides), with_hydra=True)
    return cast("Values", OmegaConf.to_container(config))


def _hydra_compose(config_name: str, hydra_overrides: Sequence[str] = (), *, with_hydra: bool = False) -> DictConfig:
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return hydra.compose(config_name, list(hydra_overrides), return_hydra_config=with_hydra)


def _resolved(config: Any) -> Values:
    return cast("Values", OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def _explain(error: Exception, overrides: Overrides) -> str:
    """Put Hydra's complaint into one line, with a hint at the setting that was meant."""
    unknown = re.match(r"Could not override '(?:.*?@)?(?P<key>.+?)'", str(error))
    if unknown is None:
        first_line = str(error).strip().splitlines()[0]
        return f"The settings cannot be read ({first_line}): write each as KEY=VALUE."
    return f"There is no setting {unknown['key']} in this set-up: {_hint(unknown['key'], overrides)}"


def _hint(unknown_key: str, overrides: Overrides) -> str:
    parent, _, name = unknown_key.rpartition(".")
    if parent == "data" and name in OmegaConf.load(CONF / "data" / "file.yaml"):
        return "it goes with data=file."
    keys = known_keys(overrides.without(unknown_key))
    similar = difflib.get_close_matches(unknown_key, [*keys, *GROUPS, "config"], n=1, cutoff=0.8)
    if similar and similar[0] != unknown_key:
        return f"did you mean {similar[0]}?"
    siblings = [key for key in keys if key.rpartition(".")[0] == parent]
    hint = f"there are {', '.join(siblings or GROUPS)}."
    if overrides.get(parent) == "own":
        hint += f" For another argument of your class, write +{unknown_key}=..."
    return hint


def _keys_in(values: Any, prefix: str = "") -> Iterator[str]:
    if not isinstance(values, dict):
        return
    for key, value in values.items():
        if key != "_target_":
            yield f"{prefix}{key}"
            yield from _keys_in(value, f"{prefix}{key}.")

"""`extends`: a description that changes parts of another."""

from typing import Any

Data = dict[str, Any]
_SOURCES = ("read", "expr", "uniform", "start")
_SHAPES = ("file", "box", "sphere", "cylinder", "plane")


def extend(base: Data, overrides: Data) -> Data:
    """Merge mappings key by key. Null removes a key, and anything else replaces it."""
    base = {**base}
    if isinstance(overrides.get("metric"), str):
        overrides = {**overrides, "metric": {"expr": overrides["metric"]}}
    metric = base.get("metric") or {}
    new_metric = _mapping(overrides.get("metric"))

    # A metric answers one task, and a reference reward and a goal answer one metric.
    new_task = _differs(overrides.get("task", base.get("task")), base.get("task"))
    if _differs(new_metric.get("expr", metric.get("expr")), metric.get("expr")) or (
        new_task and not new_metric
    ):
        base.pop("metric", None)
    if _scoring(_merge(base.get("metric"), overrides.get("metric", {}))) != _scoring(metric):
        base.pop("reference", None)
        base.pop("goal", None)

    for name, variable in _mapping(overrides.get("variables")).items():
        inherited = base.get("variables", {}).get(name, {})
        if _changes_kind(inherited, variable, _SOURCES):
            base["variables"] = {**base.get("variables", {}), name: {}}
    for name, entity in _mapping(overrides.get("entities")).items():
        inherited = base.get("entities", {}).get(name, {})
        if _changes_kind(inherited, entity, _SHAPES):
            shapeless = {key: value for key, value in inherited.items() if key not in _SHAPES}
            base["entities"] = {**base.get("entities", {}), name: shapeless}
    merged: Data = _merge(base, overrides)
    return merged


def _merge(base: Any, override: Any) -> Any:
    if not isinstance(override, dict):
        return override
    merged = {**_mapping(base)}
    for key, value in override.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged


def _mapping(value: Any) -> Data:
    """What is not a mapping is left for the schema to refuse."""
    return value if isinstance(value, dict) else {}


def _differs(new: Any, old: Any) -> bool:
    return str(new).split() != str(old).split()


def _scoring(metric: Any) -> tuple[Any, ...]:
    """The parts of a metric that decide a score. `progress` only breaks ties."""
    metric = _mapping(metric)
    over = str(metric.get("over", "mean")).lower()
    return str(metric.get("expr")).split(), over, metric.get("worst", 0)


def _changes_kind(inherited: Data, override: Any, kinds: tuple[str, ...]) -> bool:
    given = [kind for kind in kinds if _mapping(override).get(kind) is not None]
    return any(inherited.get(kind) is None for kind in given)

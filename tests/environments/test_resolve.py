"""Built-in names, overrides, and what a request may name on the server."""

import pytest

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.envs.bundles import readable_paths
from rewardsmith.envs.resolve import built_in, resolve


def go2(store, **overrides):
    return resolve({"extends": "go2-walk", **overrides}, store).description


def test_names_resolve_in_any_letter_case(store):
    assert resolve(" Go2_Walk", store).key == built_in("go2-walk").key
    with pytest.raises(InputError, match="the nearest is 'drone-hover'"):
        resolve("dron-hover", store)
    with pytest.raises(InputError, match="no environment was uploaded"):
        resolve("env-0123", store)


def test_overrides_merge_and_null_removes(store):
    base = built_in("go2-walk").description
    command = {"uniform": [[-0.8, 0, 0], [-0.3, 0, 0]]}
    changed = go2(store, variables={"command": command}, failures={"collapsed": None})

    assert changed.variables["command"].uniform[0] == [-0.8, 0, 0]
    assert changed.variables["command"].labels == base.variables["command"].labels
    assert list(changed.failures) == ["tipped_over"]
    assert (changed.metric, changed.reference) == (base.metric, base.reference)
    assert go2(store) == base == built_in("go2-walk").description


def test_a_new_kind_of_source_or_shape_replaces_the_old(store):
    changed = go2(
        store, variables={"command": {"expr": "0 * base_pos"}}, entities={"ground": {"sphere": 9}}
    )
    assert changed.variables["command"].model_dump(exclude_unset=True) == {"expr": "0 * base_pos"}
    assert not changed.entities["ground"].plane


def test_a_new_task_does_not_inherit_the_metric(store):
    changed = go2(store, task="Spin on the spot.")
    assert (changed.metric, changed.reference, changed.goal) == (None, None, {})
    assert go2(store, task=go2(store).task).metric == go2(store).metric


@pytest.mark.parametrize(
    "metric", ["base_pos[:, 2]", {"expr": "base_pos[:, 2]"}, {"over": "final"}, None]
)
def test_a_new_metric_does_not_inherit_the_reference(store, metric):
    assert go2(store, metric=metric).reference is None
    assert go2(store, metric=metric, reference="code").reference == "code"


def test_progress_belongs_to_its_metric(store):
    assert go2(store, metric="base_pos[:, 2]").metric.progress is None
    assert go2(store, metric={"progress": "time"}).reference == go2(store).reference


@pytest.mark.parametrize(
    "overrides",
    [
        {"metric": 3},
        {"variables": []},
        {"variables": {"command": 1}},
        {"entites": {}},
        {"extends": 1},
    ],
)
def test_a_malformed_override_is_an_input_error(store, overrides):
    with pytest.raises(InputError):
        go2(store, **overrides)


@pytest.mark.parametrize("prefix", ["", "genesis:", "catalog:", "genesis:" + "../" * 12])
def test_a_description_cannot_name_a_file_of_the_server(store, tmp_path, prefix):
    (tmp_path / "private.urdf").write_text("<robot/>")
    with pytest.raises(InputError, match=r"did not come with|no robot file"):
        go2(store, entities={"robot": {"file": f"{prefix}{tmp_path}/private.urdf"}})


def test_a_misspelled_genesis_robot_gets_the_nearest(store):
    with pytest.raises(InputError, match=r"nearest is 'genesis:urdf/go2/urdf/go2\.urdf'"):
        go2(store, entities={"robot": {"file": "genesis:urdf/go2/go2.urdf"}})


def test_a_class_needs_the_operators_consent_and_its_edits_are_noticed(store, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/env.py").write_text("")
    env = {"python": f"{tmp_path}/mine/env.py:make"}
    with pytest.raises(InputError, match="REWARDSMITH_ALLOW"):
        resolve(env, store)

    store.settings.allow = [str(tmp_path / "mine")]
    first = resolve(env, store)
    assert first.key == ResolvedEnv(**first.model_dump(exclude_unset=True)).key
    (tmp_path / "mine/config.yaml").write_text("kp: 1")
    assert resolve(env, store).key != first.key
    with pytest.raises(InputError, match="REWARDSMITH_ALLOW"):
        resolve(env | {"paths": [str(tmp_path)]}, store)


def test_a_class_cannot_read_the_keys_or_the_store_beside_it(store, tmp_path, monkeypatch):
    monkeypatch.setenv("REWARDSMITH_HOME", str(store.settings.home))
    store.settings.allow = [str(tmp_path)]
    for name in ("env.py", "helper.py", ".env"):
        (tmp_path / name).write_text("")
    paths = readable_paths(resolve({"python": f"{tmp_path}/env.py:make"}, store))
    assert set(paths) == {tmp_path / "env.py", tmp_path / "helper.py"}

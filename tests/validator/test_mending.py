import pytest

from rewardsmith.workers.validator.mending import mend_parameters

VARIABLES = ["hand_pos", "hand_vel", "target_pos", "prev_target_pos"]


def reward(name):
    return f"def reward({name}):\n    return -{name}.norm(dim=-1)\n"


@pytest.mark.parametrize(
    ("written", "meant"), [("hand_velocity", "hand_vel"), ("target_pso", "target_pos")]
)
def test_a_misspelt_variable_is_corrected(written, meant):
    assert mend_parameters(reward(written), VARIABLES) == reward(meant)


@pytest.mark.parametrize("missing", ["target_vel", "prev_target_vel", "target_acc"])
def test_a_missing_quantity_is_not_replaced_by_another(missing):
    assert mend_parameters(reward(missing), VARIABLES) is None

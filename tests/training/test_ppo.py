import pytest
import torch
from torch.distributions import Normal

from rewardsmith.core.schemas.job import Training
from rewardsmith.workers.training import ppo
from rewardsmith.workers.training.lanes import Lanes
from rewardsmith.workers.training.networks import forward, layers_of
from rewardsmith.workers.training.policy import Policy, mean_action

TRAINING = Training(hidden=[8, 6])


def column(*values):
    return torch.tensor(values).view(1, -1, 1)


def stirred_lanes(count):
    torch.manual_seed(0)
    lanes = Lanes.join([Lanes.fresh(5, 3, TRAINING, seed) for seed in range(count)], "cpu")
    lanes.parameters += 0.2 * torch.randn_like(lanes.parameters)
    return lanes


@pytest.mark.parametrize(
    ("failed", "timed_out", "expected"),
    [
        # Deltas 1 + 10 - 10, 2 + 15 - 20 and 3 + 20 - 30, summed backwards with factor 0.25.
        (False, False, [-0.1875, -4.75, -7.0]),
        # The middle step is worth only its reward: 2 - 20.
        (True, False, [-3.5, -18.0, -7.0]),
        # The middle step goes on from its own value: 2 + 10 - 20.
        (False, True, [-1.0, -8.0, -7.0]),
    ],
)
def test_advantages_match_values_worked_out_by_hand(failed, timed_out, expected):
    advantage = ppo.advantages(
        reward=column(1.0, 2.0, 3.0),
        value=column(10.0, 20.0, 30.0, 40.0),
        failed=column(False, failed, False),
        timed_out=column(False, timed_out, False),
        gamma=0.5,
        lam=0.5,
    )
    assert advantage.flatten().tolist() == expected


def test_the_gradient_is_autograds():
    lanes, size = stirred_lanes(2), 64
    inputs, action = torch.randn(2, 5, size), torch.randn(2, 3, size)
    advantage, target = torch.randn(2, 1, size), torch.randn(2, 1, size)

    parameters = lanes.parameters.clone().requires_grad_()
    mean, value = (forward(layers_of(parameters[:, i], [5, 8, 6, 3]), inputs)[-1] for i in (0, 1))
    policy = Normal(mean, parameters[:, 0, -3:, None].exp())
    log_probability = policy.log_prob(action).sum(1, keepdim=True)
    before = log_probability.detach() + 0.3 * torch.randn(2, 1, size)
    ratio = (log_probability - before).exp()
    assert (ratio > 1.2).any() and (ratio < 0.8).any()
    surrogate = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    error = (value[:, :1] - target).square() / 2
    (error - surrogate - 0.01 * policy.entropy().sum(1, keepdim=True)).mean(2).sum().backward()

    constant = 1.5 * torch.tensor(2 * torch.pi).log()
    batch = ppo.Batch(inputs.repeat_interleave(2, 0), action, before + constant, advantage, target)
    gradient, _ = ppo.loss_gradient(lanes, batch, entropy=0.01)
    torch.testing.assert_close(gradient, parameters.grad, atol=1e-4, rtol=1e-3)

    rounded, _ = ppo.loss_gradient(lanes, batch._replace(inputs=batch.inputs.bfloat16()), 0.01)
    assert torch.cosine_similarity(rounded, gradient, dim=2).min() > 0.98


def test_changing_the_critics_units_keeps_its_predictions():
    lanes, inputs = stirred_lanes(2), torch.randn(2, 5, 9)
    lanes.value_std += 3
    lanes.updates += 4

    def predicted():
        return forward(lanes.critics, inputs)[-1][:, :1] * lanes.value_std + lanes.value_mean

    before = predicted()
    lanes.track_returns(40 + 20 * torch.randn(2, 1, 100))
    assert lanes.value_std.min() > 10
    torch.testing.assert_close(predicted(), before, atol=1e-4, rtol=1e-4)


def test_a_checkpoint_holds_one_whole_lane():
    lanes, observation = stirred_lanes(3), torch.randn(12, 5)
    lanes.track_observations(2 + 3 * torch.randn(3, 5, 50))
    alone = Policy.from_checkpoint(lanes.checkpoint(1, {}))
    torch.testing.assert_close(alone(observation[4:8]), mean_action(lanes, observation)[4:8])

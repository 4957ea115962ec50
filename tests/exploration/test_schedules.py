import pytest

from ding_ext.core.errors import ConfigError
from ding_ext.exploration import (
    ConstantSchedule,
    ExponentialSchedule,
    LinearSchedule,
    PieceWiseSchedule,
    resolve_exploration,
)
from ding_ext.settings import text
from ding_ext.settings.loading import plain

PIECES = PieceWiseSchedule([(LinearSchedule(1, 0.5, 2), 2), (0.25, 1), (LinearSchedule(0.2, 0, 2), 1)])


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (ConstantSchedule(0.3), [0.3, 0.3]),
        (LinearSchedule(1, 0.2, 4), [1, 0.8, 0.6, 0.4, 0.2, 0.2]),
        (LinearSchedule(1, 0.2, 0), [0.2, 0.2]),
        (ExponentialSchedule(1, 0.2, 0.5), [1, 0.5, 0.25, 0.2, 0.2]),
        (ExponentialSchedule(0.5, 0.5, 0.9), [0.5, 0.5]),
        (ExponentialSchedule(0.1, 0.3, 2), [0.1, 0.2, 0.3]),
        (PIECES, [1, 0.75, 0.25, 0.2, 0.1, 0, 0]),
    ],
)
def test_values_before_and_after_a_trip_through_yaml(schedule, values):
    params = resolve_exploration({"path": "e_greedy", "epsilon_schedule": schedule})
    read = resolve_exploration(text.parse(text.dump(plain(params)), "")).epsilon_schedule
    assert read == schedule
    assert [read.value(step) for step in range(len(values))] == pytest.approx(values)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1.5, "at most 1"),
        (-1, "greater than or equal to 0"),
        ("high", "valid number"),
        ({"type": "linaer"}, "Did you mean linear"),
        ({"initial_value": 1, "final_value": 0}, "decay_steps is required"),
        ({"type": "exponential", "initial_value": 1, "final_value": 0, "decay_coefficient": 2}, "leads away"),
    ],
)
def test_a_bad_schedule_is_explained(value, message):
    with pytest.raises(ConfigError, match=f"policy.exploration.epsilon_schedule.*{message}"):
        resolve_exploration({"path": "e_greedy", "epsilon_schedule": value}, "policy.exploration")

import gymnasium
import numpy as np
import pytest
from gym import spaces

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import SlateSpace, to_gym


def test_nested_observation_becomes_one_row_without_its_mask():
    space = spaces.Dict(
        a=spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf])),
        action_mask=spaces.MultiBinary(4),
        b=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 3])]),
        c=spaces.MultiBinary(2),
    )
    obs = {"c": [[1, 0]], "b": ([3], [[1, 0]]), "a": [[2.5, 70]], "action_mask": [[1, 1, 1, 1]]}
    # 2.5 of [0, 10] is -0.5; the unbounded 70 stays; then three one-hots, and the bits as signs.
    assert Encoder(space)(obs).tolist() == [[-0.5, 70, 0, 0, 1, 0, 1, 1, 0, 0, 1, -1]]
    assert Encoder(space, rescale=False)(obs).tolist() == [[2.5, 70, 0, 0, 1, 0, 1, 1, 0, 0, 1, 0]]


def test_images_stay_bytes_and_get_their_channels_last():
    picture = np.random.default_rng(0).integers(256, size=(1, 9, 8, 3), dtype=np.uint8)
    last, first = (Encoder(spaces.Box(0, 255, shape, np.uint8)) for shape in [(9, 8, 3), (3, 9, 8)])
    assert last.images == first.images == [(9, 8, 3)]
    assert last(picture).dtype == np.uint8
    np.testing.assert_array_equal(last(picture), first(picture.transpose(0, 3, 1, 2)))


def test_bounds_that_stand_for_infinity_do_not_erase_the_value():
    largest = np.finfo(np.float32).max
    assert Encoder(spaces.Box(-largest, largest, (1,)))(np.float32([[0.25]])).tolist() == [[0.25]]


def test_gymnasium_spaces_keep_their_order_and_become_float32():
    space = gymnasium.spaces.Dict(
        [("z", gymnasium.spaces.Box(0, 1, (2,), np.float64)), ("a", gymnasium.spaces.Discrete(2))]
    )
    assert list(to_gym(space).spaces.items()) == [("z", spaces.Box(0, 1, (2,))), ("a", spaces.Discrete(2))]
    assert to_gym(space)["z"].dtype == np.float32
    with pytest.raises(ConfigError, match="not supported"):
        to_gym(gymnasium.spaces.Text(3))


def test_slates_never_repeat_a_document():
    space = SlateSpace(4, 4, seed=0)
    assert all(sorted(space.sample()) == [0, 1, 2, 3] for _ in range(20))
    assert np.array([3, 1, 0, 2]) in space
    assert np.array([3, 1, 1, 2]) not in space

"""A video of one episode."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.core.imports import quiet
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.trees import stack, take
from ding_ext.envs.players import Player
from ding_ext.policies import Policy
from ding_ext.runs.outputs import check_replaceable, output

MAX_FRAMES = 10_000


def record_video(policy: Policy, player: Player, seed: int, max_steps: int, path: Path, overwrite: bool) -> None:
    import imageio.v2 as imageio

    if path.suffix.lower() not in (".mp4", ".gif"):
        raise ConfigError(f"--video {path} must end in .mp4 or .gif.")
    check_replaceable(path, overwrite)
    with PrivateGlobals(seed), quiet():
        frames = _frames(policy, player, seed)
        first = next(frames)  # before the file is opened, so that an env that cannot render costs no old video
        fps = player.env.metadata.get("render_fps") or 30
        # Players slow a GIF down if its frames are shorter than 20 ms.
        options = {"duration": max(1000 / fps, 20), "loop": 0} if path.suffix.lower() == ".gif" else {"fps": fps}
        with output(path, overwrite) as file, tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, f"video{path.suffix}")  # ffmpeg writes only to a name
            with imageio.get_writer(draft, **options) as writer:
                for frame in itertools.chain([first], itertools.islice(frames, min(max_steps, MAX_FRAMES - 1))):
                    writer.append_data(frame)
            file.write(draft.read_bytes())


def _frames(policy: Policy, player: Player, seed: int) -> Iterator[np.ndarray]:
    frame: Any = None
    with _naming_env_errors(), contextlib.suppress(NotImplementedError):
        player.enable_render()
        player.seed(seed)
        obs, frame = player.reset(), _picture(player.env)
    if np.ndim(frame) != 3:
        raise ConfigError(f"--video needs an env that renders pictures, and {type(player.env).__name__} does not.")
    yield np.asarray(frame)
    memory, done = None, False
    while not done:
        actions, extras = policy.compute_actions(stack([obs]), memory)
        memory = extras.get("state")
        with _naming_env_errors():
            obs, _, _, done, _ = player.step(take(actions, 0))
            frame = _picture(player.env)
        yield np.asarray(frame)


@contextlib.contextmanager
def _naming_env_errors() -> Iterator[None]:
    """Such as a renderer that is not installed, or that finds no display."""
    try:
        yield
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        raise EnvError(f"The env failed during the video. {describe(error)}") from error


def _picture(env: Any) -> Any:
    try:
        return env.render("rgb_array")
    except TypeError:  # Gymnasium's style, with no mode. gym wraps the method, which hides its signature
        return env.render()

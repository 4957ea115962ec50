"""A video of one episode."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.core.imports import quiet
from ding_ext.core.trees import Tree
from ding_ext.envs.managed import ManagedEnvs
from ding_ext.envs.players import Player, Step
from ding_ext.evaluation.episodes import Stage
from ding_ext.policies import Policy
from ding_ext.runs.outputs import check_replaceable, output

MAX_FRAMES = 10_000


def record_video(policy: Policy, player: Player, seed: int, max_steps: int, path: Path, overwrite: bool) -> None:
    import imageio.v2 as imageio

    if path.suffix.lower() not in (".mp4", ".gif"):
        raise ConfigError(f"--video {path} must end in .mp4 or .gif.")
    check_replaceable(path, overwrite)
    with tempfile.TemporaryDirectory() as scratch, quiet():
        with _rendering(player):
            player.enable_render()
        fps = getattr(player.env, "metadata", {}).get("render_fps") or 30
        # Players slow a GIF down if its frames are shorter than 20 ms.
        options = {"duration": max(1000 / fps, 20), "loop": 0} if path.suffix.lower() == ".gif" else {"fps": fps}
        draft = Path(scratch, f"video{path.suffix}")  # ffmpeg writes only to a name
        with imageio.get_writer(draft, **options) as writer:
            camera: Any = _Camera(player, writer)
            envs = ManagedEnvs([lambda: camera], policy.task._replace(num_envs=1), processes=0)
            Stage(envs).play(policy, seed, 1, min(max_steps, MAX_FRAMES - 1))
        with output(path, overwrite) as file:
            file.write(draft.read_bytes())


class _Camera:
    """A player that takes a picture of each state of its first episode. After the loop's step, the last one is gone."""

    def __init__(self, player: Player, writer: Any) -> None:
        self._player, self._writer, self._episodes = player, writer, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._player, name)

    def reset(self) -> Tree:
        self._episodes += 1
        return self._shoot(self._player.reset())

    def step(self, action: Tree) -> Step:
        return self._shoot(self._player.step(action))

    def _shoot(self, result: Any) -> Any:
        if self._episodes == 1:
            with _rendering(self._player):
                try:
                    frame = self.env.render("rgb_array")
                except TypeError:  # Gymnasium's style, with no mode. gym wraps the method, which hides its signature
                    frame = self.env.render()
                if np.ndim(frame) != 3:
                    raise NotImplementedError
            self._writer.append_data(np.asarray(frame))
        return result


@contextlib.contextmanager
def _rendering(player: Player) -> Iterator[None]:
    """A renderer may not be installed, or find no display."""
    try:
        yield
    except NotImplementedError:
        name = type(player.env).__name__
        raise ConfigError(f"--video needs an env that renders pictures, and {name} does not.") from None
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        raise EnvError(f"The env failed during the video. {describe(error)}") from error

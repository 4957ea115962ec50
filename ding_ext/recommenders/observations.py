"""The layout of a slate env's observations, which logs and learners share."""

from gym import spaces

from ding_ext.core.errors import ConfigError

SHOWN = "shown"  # an observation may give the documents of the last slate, where that was not the policy's own


def slate_parts(space: spaces.Space, needed_by: str) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
    """The spaces of the user, of one document and of one slot's response."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    response = parts["response"][0] if isinstance(parts.get("response"), spaces.Tuple) else None
    if not ({"user", "doc"} <= set(parts) and isinstance(response, spaces.Dict) and "click" in response.spaces):
        raise ConfigError(
            f"{needed_by} needs a slate env: Dict observations with user, doc, and a click in each slot's response."
        )
    return parts["user"], next(iter(parts["doc"].spaces.values())), response

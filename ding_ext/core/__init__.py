"""What every other package shares."""

from gym_notices import notices

# gym prints an end-of-life notice on import. DI-engine pins it, so a user can do nothing about it.
notices.notices.clear()

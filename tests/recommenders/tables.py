"""Small logs whose truth is known."""

import numpy as np
import pandas as pd

from ding_ext.policies import Policy
from ding_ext.recommenders.logs.reading import LogReader
from ding_ext.recommenders.logs.settings import DataSettings

SMALL = """\
session,step,item,position,click,reward,propensity,user_age,user_country,item_price
007,1,a,2,1,2.5,0.5,30,NA,1.5
007,1,b,1,0,0,0.25,30,NA,2
007,1,c,,,,,30,NA,3
007,2,a,,,,,30,NA,1.5
007,2,b,2,0,0,0.5,30,NA,2
007,2,c,1,0,0,0.5,30,NA,3
7,1,a,1,0,0,0.5,41,=DE,1.5
7,1,b,,,,,41,=DE,2
7,1,c,2,1,4,1,41,=DE,3
"""


def read(path, schema=None, **settings):
    reader = LogReader(DataSettings.parse({"path": str(path), **settings}, "data"))
    return reader.read(schema or reader.features.infer(embedded=False))


def shop(sessions, seed=0, chances=(0.5, 0.3, 0.2)):
    """One of three items a step. Item 2 pays 3 and loses half of its users; the others pay 1 and lose a fifth.

    A fan clicks 90% of the time, and any other user 30%. Half of the users are fans.
    """
    rng, steps = np.random.default_rng(seed), []
    session, fan = np.arange(sessions), rng.random(sessions) < 0.5
    while len(session):
        item = rng.choice(3, len(session), p=chances)
        click = rng.random(len(session)) < np.where(fan[session], 0.9, 0.3)
        columns = {"session": session, "step": len(steps), "item": item, "click": click * 1}
        columns |= {"reward": click * np.where(item == 2, 3, 1), "propensity": np.take(chances, item)}
        steps.append(pd.DataFrame(columns | {"user_fan": fan[session] * 1}))
        session = session[rng.random(len(session)) > np.where(item == 2, 0.5, 0.2)]
    return pd.concat(steps)


class Always(Policy):
    def __init__(self, *slate):
        self._slate = slate

    def compute_actions(self, obs, state=None):
        return np.tile(self._slate, (len(obs["response"][0]["click"]), 1)), {}

    def for_evaluation(self, seed):
        return self


def eager(sessions, seed=0, steps=1, slots=1, price=None):
    """30% of users are eager, which the log does not say. Item a is worse for all, and leads mostly the eager's slates.

    It loses 0.05 of the click rate or, with a `price`, that much of what a click earns.
    """
    rng, count = np.random.default_rng(seed), sessions * steps
    is_eager = np.repeat(rng.random(sessions) < 0.3, steps)[:, None]
    names = np.array(list("abc"))[: slots + 1]
    preference = np.where(names == "a", np.where(is_eager, 9, 1 / 9) * slots, 1)
    slates = np.argsort(rng.exponential(size=preference.shape) / preference, 1)[:, :slots]
    chosen = np.take_along_axis(preference, slates, 1)
    click = rng.random(slates.shape) < np.where(is_eager, 0.6, 0.15) - 0.05 * (slates == 0) * (price is None)
    session, step = np.divmod(np.arange(count)[:, None], steps)
    columns = {
        "session": session,
        "step": step,
        "position": np.arange(slots),
        "item": names[slates],
        "click": click * 1,
    }
    columns["propensity"] = chosen / (preference.sum(1, keepdims=True) - chosen.cumsum(1) + chosen)
    if price is not None:
        columns["reward"] = click * (np.where(is_eager, 20, 5) - price * (slates == 0))
    return pd.DataFrame({name: np.broadcast_to(x, slates.shape).ravel() for name, x in columns.items()})

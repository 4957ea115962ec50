"""Shops whose truth is known, and their logs. The tests use them too."""

import itertools

import numpy as np
import pandas as pd


class Catalogue:
    """Items in genres. A user has a favourite genre, and clicks far more there, and more on a better item.

    `user` says what the log shows of a user: `taste`, the favourite genre, or `id`, one of `users` returning users.
    """

    def __init__(self, items: int, genres: int = 20, user: str = "taste", users: int = 5000, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.genres, self.user = genres, user
        self.ids = np.array([f"sku-{index}" for index in range(items)])
        self.genre, self.quality = np.arange(items) % genres, rng.normal(0, 0.5, items)
        self.price = rng.lognormal(3, 0.5, items).round(2)
        self.popularity = rng.permutation(1 / np.arange(10, items + 10))
        self.popularity /= self.popularity.sum()
        self.favourite = rng.integers(genres, size=users)

    def click_rate(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        log_odds = -3 + 2 * (self.favourite[user] == self.genre[item]) + self.quality[item] - self.price[item] / 100
        return 1 / (1 + np.exp(-log_odds))

    def user_columns(self, user: np.ndarray) -> dict[str, np.ndarray]:
        if self.user == "id":
            return {"user_id": np.char.add("u", user.astype(str))}
        return {"user_taste": np.char.add("likes-", self.favourite[user].astype(str)), "user_age": 18 + user % 50}

    def item_columns(self, item: np.ndarray) -> dict[str, np.ndarray]:
        genres = np.char.add("genre-", np.arange(self.genres).astype(str))
        return {"item": self.ids[item], "item_genre": genres[self.genre[item]], "item_price": self.price[item]}

    def log(self, rows: int, seed: int = 0, chances: np.ndarray | None = None) -> pd.DataFrame:
        """One item a row, shown by its popularity unless `chances` are given."""
        rng, chances = np.random.default_rng([seed, rows]), self.popularity if chances is None else chances
        user, item = rng.integers(len(self.favourite), size=rows), rng.choice(len(self.ids), rows, p=chances)
        outcome = {"click": (rng.random(rows) < self.click_rate(user, item)) * 1, "propensity": chances[item]}
        return pd.DataFrame({"session": np.arange(rows)} | self.user_columns(user) | self.item_columns(item) | outcome)

    def value(self, policy, users: int = 300) -> float:
        """The true click rate of a policy's first recommendation."""
        everyone = np.arange(min(users, len(self.favourite)))
        rows = pd.DataFrame(self.user_columns(everyone)).to_dict("records")
        chosen = [int(policy.recommend(row, 1)[0].removeprefix("sku-")) for row in rows]
        return float(self.click_rate(everyone, np.array(chosen)).mean())

    def best_single_item(self) -> float:
        """The click rate of showing everyone the item that is truly clicked most."""
        one_of_each = np.unique(self.favourite, return_index=True)[1]
        rates = self.click_rate(one_of_each[:, None], np.arange(len(self.ids)))
        return float(np.average(rates, 0, np.bincount(self.favourite)[self.favourite[one_of_each]]).max())


class Shelf:
    """Slates of a few items for three segments of users, and a target policy that shows each segment's best.

    `clicks` is `position` (each slot is seen with a chance of its own), `choice` (the items compete for one click) or
    `cascade` (the first that pleases is clicked). The logging policy draws without repeats, by weights that differ more
    with a higher `skew`. With `users`, so many people return again and again, some far keener than others.
    """

    def __init__(self, items=5, slots=1, clicks="position", skew=0.0, appeal=0.5, users=0, priced=False) -> None:
        rng = np.random.default_rng(0)
        self.slots, self.clicks, self.users = slots, clicks, users
        self.appeal = appeal * rng.uniform(0.1, 1, (3, items))
        self.preference = np.exp(skew * rng.normal(size=(3, items)))
        self.price = rng.lognormal(2, 0.5, items) if priced else None
        self.target = np.argsort(-self.appeal, 1)[:, :slots]

    def click_rates(self, segment: np.ndarray, slates: np.ndarray) -> np.ndarray:
        appeal = self.appeal[segment[:, None], slates]
        if self.clicks == "choice":
            return appeal * 3 / (1 + 3 * appeal.sum(1, keepdims=True))
        if self.clicks == "cascade":
            return appeal * np.cumprod(1 - appeal, 1) / (1 - appeal)
        return appeal / np.arange(1, self.slots + 1)

    def earnings(self, segment: np.ndarray, slates: np.ndarray) -> np.ndarray:
        return (self.click_rates(segment, slates) * (1 if self.price is None else self.price[slates])).sum(1)

    def truths(self) -> dict[str, float]:
        """Of the target policy, and of the logging one, over all its slates."""
        slates = np.array(list(itertools.permutations(range(self.appeal.shape[1]), self.slots)))
        segment, slates = np.repeat(np.arange(3), len(slates)), np.tile(slates, (3, 1))
        logged = float(self.propensities(segment, slates).prod(1) @ self.earnings(segment, slates)) / 3
        value = float(self.earnings(np.arange(3), self.target).mean())
        return {"step_reward": value, "logged": logged, "gain": value - logged}

    def propensities(self, segment: np.ndarray, slates: np.ndarray) -> np.ndarray:
        weights = self.preference[segment[:, None], slates]
        return weights / (self.preference[segment].sum(1, keepdims=True) - weights.cumsum(1) + weights)

    def log(self, steps: int, seed: int = 0) -> pd.DataFrame:
        rng = np.random.default_rng([seed, steps])
        user = rng.integers(self.users, size=steps) if self.users else np.arange(steps)
        segment = rng.integers(3, size=self.users or steps)[user]
        keenness = rng.choice([0.2, 1.8], self.users)[user, None] if self.users else 1
        slates = np.argsort(rng.exponential(size=(steps, self.appeal.shape[1])) / self.preference[segment], 1)
        slates = slates[:, : self.slots]
        rates = keenness * self.click_rates(segment, slates)
        if self.clicks == "position":
            click = rng.random(slates.shape) < rates
        else:
            click = np.diff(rng.random((steps, 1)) < rates.cumsum(1), prepend=False)
        columns = {"session": np.arange(steps)[:, None], "user_segment": np.array(list("abc"))[segment, None]}
        columns |= {"position": np.arange(1, self.slots + 1), "item": slates, "click": click * 1}
        columns |= {"propensity": self.propensities(segment, slates)} | ({"user": user[:, None]} if self.users else {})
        if self.price is not None:
            columns["reward"] = click * self.price[slates] * rng.lognormal(-0.5, 1, slates.shape)
        return pd.DataFrame({name: np.broadcast_to(x, slates.shape).ravel() for name, x in columns.items()})

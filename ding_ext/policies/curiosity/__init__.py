"""Bonuses for novel observations. A learner adds them to its rewards, and no reported return holds them."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from ding_ext.core.components import Catalog
from ding_ext.policies.curiosity.base import Curiosity, CuriosityParameters
from ding_ext.policies.curiosity.episodic import EpisodicNovelty, EpisodicNoveltyParameters
from ding_ext.policies.curiosity.rnd import RND, RNDParameters

BONUSES = {"rnd": "ding_ext.policies.curiosity:RND", "episodic": "ding_ext.policies.curiosity:EpisodicNovelty"}
CATALOG = Catalog("policy.curiosity", "bonus", Curiosity, BONUSES)
CuriositySetting = Annotated[SerializeAsAny[CuriosityParameters], BeforeValidator(lambda value: CATALOG.resolve(value))]

__all__ = [
    "BONUSES", "CATALOG", "RND", "Curiosity", "CuriosityParameters", "CuriositySetting", "EpisodicNovelty",
    "EpisodicNoveltyParameters", "RNDParameters",
]  # fmt: skip

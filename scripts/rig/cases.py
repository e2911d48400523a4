"""The table of abuses."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from .processes import Rig, require

Abuse = TypeVar("Abuse", bound=Callable[..., None])
TRANSPORTS = ("stdio", "http", "ws")


class Case(NamedTuple):
    name: str
    megabytes: int
    run: Callable[[Rig], None]


CASES: list[Case] = []


def case(megabytes: int, *choices: Sequence[str]) -> Callable[[Abuse], Abuse]:
    """Registers an abuse with its bound on memory, once for each combination of its leading arguments."""

    def register(abuse: Abuse) -> Abuse:
        for chosen in itertools.product(*choices):
            CASES.append(Case("/".join([abuse.__name__, *chosen]), megabytes, partial(abuse, *chosen)))
        return abuse

    return register


def expect(answer: object, words: str) -> None:
    require(words in str(answer), f"expected {words!r} in {answer}")

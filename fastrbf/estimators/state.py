"""A fit is built aside and published in one step."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

Estimator = TypeVar("Estimator")
P = ParamSpec("P")


def all_or_nothing(
    fit: Callable[Concatenate[Estimator, P], Estimator],
) -> Callable[Concatenate[Estimator, P], Estimator]:
    """Run `fit` on a draft of the estimator, so that an error or Ctrl-C leaves it as it was."""

    @functools.wraps(fit)
    def publish(self: Estimator, /, *args: P.args, **kwargs: P.kwargs) -> Estimator:
        draft = object.__new__(type(self))
        draft.__dict__ = dict(self.__dict__)
        fit(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return publish

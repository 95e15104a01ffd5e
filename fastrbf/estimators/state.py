"""A fit is built aside and published in one step."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

Model = TypeVar("Model")
P = ParamSpec("P")


def all_or_nothing(
    fit: Callable[Concatenate[Model, P], Model],
) -> Callable[Concatenate[Model, P], Model]:
    """Run `fit` on a draft of the estimator, so that an error or Ctrl-C leaves it as it was."""

    @functools.wraps(fit)
    def publish(self: Model, /, *args: P.args, **kwargs: P.kwargs) -> Model:
        draft = object.__new__(type(self))
        draft.__dict__ = dict(self.__dict__)
        fit(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return publish

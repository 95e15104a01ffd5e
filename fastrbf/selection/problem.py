"""What a selection is given: candidate columns, targets and options."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._inputs.options import choice, integer, number
from .._runtime.types import Array

CRITERIA = ("loo", "d-optimality", "err")


@dataclass(frozen=True)
class Options:
    """The checked options of `forward_select`. None stands for "evidence", "auto" or no limit."""

    criterion: str = "loo"
    regularization: float | None = None
    beta: float | None = None
    alpha: float | None = None
    n_terms: int | None = None
    max_terms: int | None = None
    patience: int = 20

    @property
    def limit(self) -> int | None:
        """The most terms that are allowed."""
        return self.n_terms or self.max_terms

    @classmethod
    def checked(cls, **given: Any) -> "Options":
        n_terms, max_terms = (
            None if given[name] is None else integer(given[name], name, 1)
            for name in ("n_terms", "max_terms")
        )
        if n_terms and max_terms and n_terms > max_terms:
            raise ValueError(f"`n_terms` ({n_terms}) exceeds `max_terms` ({max_terms}). Drop one.")
        return cls(
            choice(given["criterion"], "criterion", CRITERIA),
            number(given["regularization"], "regularization", keyword="evidence"),
            number(given["beta"], "beta", keyword="auto"),
            number(given["alpha"], "alpha", keyword="auto"),
            n_terms,
            max_terms,
            integer(given["patience"], "patience"),
        )


@dataclass(frozen=True)
class Problem:
    """A least-squares problem whose columns are made on demand.

    Attributes
    ----------
    columns
        Takes a slice or an index array, and returns those candidates as rows of doubles.
    count
        The number of candidates.
    targets
        One row for each output.
    ridge
        The penalty on each candidate's weight. None gives a small share of its squared norm.
    sizes
        Where columns are differences of larger things, the norm of those. Rounding error, and so
        what counts as dependent, is relative to it.
    left_in
        For each row, the share of it that leave-one-out leaves in.
    forced
        How many leading candidates enter unchosen and unpenalised, and count as no term.
    observations
        Where the rows are a summary of the data, the number of rows summarised.
    enough
        The search ends, as "exact", once no residual is larger.
    screen
        Makes a stand-in for `Screen`, such as the GPU's, from the same arguments.
    on_term
        Called with the criterion after each step.
    """

    columns: Callable[[Any], Array]
    count: int
    targets: Array
    ridge: Array | None
    sizes: Array | None = None
    left_in: Array | float = 0.0
    forced: int = 0
    observations: float | None = None
    enough: float | None = None
    screen: Callable[["Problem", Array], Any] | None = None
    on_term: Callable[[float], object] | None = None

    def narrowed(self, chosen: Array) -> "Problem":
        """The same problem on these candidates alone, forced ones first."""
        return replace(
            self,
            columns=lambda which: self.columns(chosen[which]),
            count=len(chosen),
            ridge=None if self.ridge is None else self.ridge[chosen],
            sizes=None if self.sizes is None else self.sizes[chosen],
            forced=int((chosen < self.forced).sum()),
            screen=None,
            on_term=None,
        )

    @property
    def rows(self) -> int:
        return int(self.targets.shape[1])

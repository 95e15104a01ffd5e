from functools import partial

import numpy as np

from .common import Timed, noisy, odd_function, public, rmse, sizes


class Selection(Timed):
    params = [sizes(400, 4000), ["loo", "d-optimality", "err"]]
    param_names = ["rows", "criterion"]

    def setup(self, rows, criterion):
        self.X, self.y = noisy(rows)
        self.P = public("basis_matrix")(self.X, spread=0.2)
        self.select = partial(public("forward_select"), criterion=criterion)
        self.select(self.P[:40, :40], self.y[:40])

    def time_100_terms(self, *_):
        self.select(self.P, self.y, n_terms=100, alpha=0, regularization=0)

    def peakmem_100_terms(self, *_):
        self.time_100_terms()

    def track_error(self, *_):
        found = self.select(self.P, self.y)
        return rmse(self.P[:, found.indices] @ found.coef, odd_function(self.X))

    def track_terms(self, *_):
        return len(self.select(self.P, self.y).indices)

    track_error.unit, track_terms.unit = "RMSE", "terms"


class SelectionSizes(Timed):
    """The cases that `make peers` times."""

    params = [sizes("70 of 961", "100 of 4000 random", "150 of 12000"), ["loo", "err"]]
    param_names = ["case", "criterion"]

    def setup(self, case, criterion):
        terms, _, rows, *is_random = case.split()
        X, y = noisy(int(rows))
        P = public("basis_matrix")(X, spread=0.2).T  # in Fortran's order
        if is_random:
            P = np.random.default_rng(0).normal(size=P.shape).T
        select = partial(public("forward_select"), criterion=criterion, alpha=0, regularization=0)
        select(P[:40, :40], y[:40])
        self.select = partial(select, P, y, n_terms=int(terms))

    def time_selection(self, *_):
        self.select()

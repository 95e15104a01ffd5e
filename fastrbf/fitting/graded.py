"""A rival for weights that span many decades, such as `1 / y²` down a decay.

They can ask for more digits than a stationary process can give. Narrow Gaussian nodes, each
selected at its own weighted size, can follow the targets down through the decades.
"""

from dataclasses import replace

import numpy as np

from ..basis.kernels import Gaussian, covariance_of
from ..gp.posterior import level_weights
from ..gp.process import Process
from ..gp.tuning import usual_spread
from .candidates import Candidate
from .dictionary import Dictionary
from .select import LeastSquares
from .student import Student, student_of
from .teacher import TeacherFactory
from .terms import relative_units

_WIDE_RANGE = 1e8  # of the weights, between their tenth and ninetieth percentiles
_FEW = 1000  # points on which the width is chosen
_FACTORS = 2 ** (-np.arange(12) / 2)  # on the usual width


def graded_students(factory: TeacherFactory) -> list[Student]:
    """One, with the axes of the plain process, if the weights have a wide range."""
    training, plan, plain = factory.training, factory.plan, factory.found.plain
    light, heavy = np.quantile(training.sample.values.weights, [0.1, 0.9])
    if heavy < _WIDE_RANGE * light or "graded model" not in plan.steps:
        return []
    sample, space = plain.transforms(training.sample), plain.process.space
    few, kernel = sample.take(sample.some(_FEW, factory.rng)), plan.kernel or Gaussian
    plan = replace(plan, kernel=kernel, options=replace(plan.options, alpha=0.0), is_graded=True)

    def criterion(process: Process) -> float:
        dictionary = Dictionary.of(process, kernel, few.X, plan.priors, few)
        start, units = level_weights(process, dictionary.affine), relative_units(space.units)
        task = LeastSquares.on_rows(dictionary, start, units, few)
        search = task.selected(plan.options, None, None, plan.device, False).search
        return float(search.path[-1]) if search and len(search.path) else np.inf

    spreads = np.outer(_FACTORS, usual_spread(space)) if plan.spread is None else [plan.spread]
    processes = [Process(space, covariance_of(kernel), spread, 0.0, 1.0) for spread in spreads]
    candidate = Candidate(plain.transforms, min(processes, key=criterion))
    return [student_of(factory.of_process(candidate), training, plan, factory.rng)]

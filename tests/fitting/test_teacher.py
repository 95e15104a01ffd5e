"""How a linear model and a process are weighed against each other."""

from dataclasses import replace

import numpy as np
import pytest

from fastrbf import RBFRegressor
from fastrbf.fitting.teacher import TeacherFactory


def rivals(X, y):
    """The process and the linear model of a fit, with no margins."""
    calls, teachers = [], TeacherFactory.teachers
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TeacherFactory, "teachers", lambda f: calls.append(f) or teachers(f))
        RBFRegressor(warp=False).fit(X, y)
    return calls[0].of_process(calls[0].found.best.candidate), calls[0].of_linear_models()[0]


@pytest.fixture(scope="module")
def noisy_wave():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (100, 1))
    return rivals(X, rng.normal(np.sin(4 * X[:, 0]), 0.3))


def test_calling_the_targets_exact_does_not_lower_a_processs_margin(noisy_wave):
    process, linear = noisy_wave
    exact = replace(process, candidate=replace(process.candidate, is_exact=True))
    assert exact.is_noise_free and not process.is_noise_free
    assert exact.with_margin(linear).margin == process.with_margin(linear).margin > 0


def test_what_the_process_too_calls_noise_is_not_hidden_signal(noisy_wave):
    process, linear = noisy_wave
    assert process.risk < linear.risk and process.noise_share > 0.8
    assert 0 < linear.with_hidden(process).hidden < 0.1


def test_light_repeats_as_noisy_as_the_other_rows_do_not_refute_a_plane():
    rng = np.random.default_rng(0)
    X = rng.random((40, 2))[np.arange(52) % 40]
    _, linear = rivals(X, rng.normal(X @ [1, 2], 0.3))
    values = linear.sample.values
    is_repeat = np.diff(values.point, prepend=-1) == 0
    light = values._replace(weights=np.where(is_repeat, 1e-3, 1.0))
    assert not replace(linear, sample=replace(linear.sample, values=light)).lacks_fit

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from fastrbf import Symmetry
from fastrbf.data.sample import Sample
from fastrbf.gp.likelihood import Block, Likelihood
from fastrbf.gp.process import Space
from fastrbf.gp.system import System
from fastrbf.gp.tuning import Objective, finer_starts
from fastrbf.gp.tying import tying_prior
from tests import reference
from tests.gp.oracle import Dense, prior, process_of, random_sample

KERNELS = ["gaussian", "matern52", "matern32", None]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("slopes", [0, 9])
@pytest.mark.parametrize("symmetry", [None, "odd", "even"])
def test_the_loss_is_that_of_the_normal_distribution(kernel, slopes, symmetry, rng):
    sample = random_sample(rng, slopes=slopes)
    first = process_of(sample, kernel, symmetry)
    second = replace(first, spread=1.7 * first.spread, trend=2.0, noise=0.4, slope_noise=0.05)

    def expected(process):
        dense, signal = Dense(process, sample), 0.7 / process.noise
        normal = stats.multivariate_normal(cov=signal * dense.C)
        return -normal.logpdf((dense.Y / process.space.units).T).sum()

    found = [Likelihood(p, [Block.of(sample, p.space)], 0.7).loss for p in (first, second)]
    assert found[0] - found[1] == pytest.approx(expected(first) - expected(second), rel=2e-3)


def test_the_signal_is_profiled_out(rng):
    sample = random_sample(rng, slopes=4)
    process = process_of(sample)
    blocks = [Block.of(sample, process.space)]
    best = optimize.minimize_scalar(lambda log: Likelihood(process, blocks, np.exp(log)).loss)
    assert Likelihood(process, blocks, None).loss == pytest.approx(best.fun)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("slopes", "outputs"), [(0, 1), (9, 2), (0, 7)])
@pytest.mark.parametrize("known_noise", [None, 0.7])
def test_the_gradient_is_the_objectives_own(kernel, slopes, outputs, known_noise, rng):
    samples = [random_sample(rng, slopes=slopes, outputs=outputs) for _ in range(2)]
    process = process_of(samples[0], kernel)
    blocks = [Block.of(sample, process.space) for sample in samples]
    objective = Objective(process, blocks, known_noise=known_noise)
    at = objective.vector_of(process)
    expected = reference.gradient(lambda v: np.array([objective.at(v[0]).loss]), at[None])[0]
    gradient, hessian = objective.at(at).derivatives()
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5)
    assert np.linalg.eigvalsh(hessian).min() > -1e-9


@pytest.mark.parametrize("slopes", [0, 9])
@pytest.mark.parametrize(
    "symmetry",
    [Symmetry.odd(2), Symmetry.rotation(2, 6, sign=-1), Symmetry([[0, 2], [0.5, 0]], -1)],
)
def test_the_derivatives_follow_a_symmetry(symmetry, slopes, rng):
    sample = random_sample(rng, slopes=slopes)
    process = process_of(sample, symmetry=symmetry)
    process = replace(process, space=Space.of(sample, symmetry, True, symmetry.tied_inputs()))
    objective = Objective(process, [Block.of(sample, process.space)], known_noise=0.7)
    at = objective.vector_of(process)
    expected = reference.gradient(lambda v: np.array([objective.at(v[0]).loss]), at[None])[0]
    gradient, hessian = objective.at(at).derivatives()
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5)

    def system(step):
        moved = objective.process_at(at + step * np.eye(len(at))[0])
        return System(moved, objective.blocks[0].seen)

    # The average information is ½ aᵀ ∂C C⁻¹ ∂C a over the signal, and ∂a = −C⁻¹ ∂C a.
    change = (system(1e-5).weights - system(-1e-5).weights) / 2e-5
    information = np.square(np.triu(system(0).factor) @ change.T).sum() * process.noise / 0.7 / 2
    assert hessian[0, 0] - objective.prior(at)[2][0, 0] == pytest.approx(information, rel=1e-4)


def test_tuning_reaches_the_optimum_and_finds_the_process_that_made_the_data(rng):
    X = rng.uniform(-2, 2, (300, 2))
    start = process_of(Sample.of(X, X[:, :1], np.ones(300), np.arange(300)))
    true = replace(start, spread=np.array([0.4, 1.5]), noise=0.01)
    y = rng.multivariate_normal(np.zeros(300), prior(true, X, X) + 0.01 * np.eye(300))
    sample = Sample.of(X, y[:, None], np.ones(300), np.arange(300))
    start = process_of(sample)
    objective = Objective(start, [Block.of(sample, start.space)])
    found = objective.minimum([start])
    at = objective.vector_of(found.process)
    best = optimize.minimize(lambda v: objective.at(v).loss, at, method="Nelder-Mead")
    assert objective.at(at).loss < best.fun + 0.3
    assert_allclose(found.process.spread, true.spread, rtol=0.35)
    assert 0.004 < found.process.noise < 0.025 and 3 < found.freedom <= 4


def test_finer_starts_reach_detail_that_looks_like_noise(rng):
    X = rng.uniform(-1, 1, (200, 2))
    sample = Sample.of(X, np.sin(25 * X[:, :1]), np.ones(200), np.arange(200))
    start = replace(process_of(sample), spread=np.array([2.0, 3.0]))
    objective = Objective(start, [Block.of(sample, start.space)])
    found = objective.minimum([start, *finer_starts(start, sample.X, sample.Y)]).process
    assert found.noise < 1e-3 and found.spread[1] > 10 * found.spread[0]


def test_the_tying_prior_is_students_t_about_the_mean(rng):
    def expected(logs):
        return np.array([-stats.t(4, scale=0.3).logpdf(logs - logs.mean()).sum()])

    logs = rng.normal(size=5)
    loss, gradient, _ = tying_prior(logs, 0.3)
    assert loss == pytest.approx((expected(logs) - expected(0 * logs))[0])
    assert_allclose(gradient, reference.gradient(expected, logs[None])[0], atol=1e-6)

"""
A predictive controller
=======================

A valve with a curved characteristic heats a tank, five steps late. ``NARX`` identifies it from one
experiment. At each step, the controller then plans the next 30 moves on the model, with exact
Jacobians, and makes the first of them. Late in the trial, the tank begins to lose heat.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import lsq_linear

from fastrbf import NARX

rng = np.random.default_rng(0)


def plant():
    """Takes the valve's opening and a loss of heat, and gives the measured temperature."""
    pipe, wall, tank = [0.0] * 5, 20.0, 20.0
    while True:
        opening, loss = yield tank + 0.1 * rng.normal()
        pipe.append(opening)
        wall += 0.25 * (20 + 60 * pipe.pop(0) ** 2 - loss - wall)
        tank += 0.1 * (wall - tank)


tank = plant()
next(tank)
u = rng.uniform(0, 1, 60).repeat(20)
y = np.array([tank.send((opening, 0.0)) for opening in u])
model = NARX().fit(u, y)
print(f"Held-out free runs: R² = {model.free_run_score_:.4f}")

# %%
# A plan lowers the squared distance from the setpoint, plus a price on each move. Each step
# improves the last plan by one Gauss-Newton step, within the valve's limits. The model has not seen
# the loss of heat, so the usual remedy is added: its recent miss corrects the whole forecast.

HORIZON, PRICE = 30, 15.0
setpoints = np.repeat([40.0, 60.0, 30.0, 50.0], 100)
moves = PRICE * (np.eye(HORIZON) - np.eye(HORIZON, k=-1))
stepper, opening = model.stepper(u, y), u[-1]
plan, miss, log = np.full(HORIZON, opening), 0.0, []
for t, setpoint in enumerate(setpoints):
    run, jacobian = stepper.rollout(plan, return_jacobian=True)
    wanted = setpoint - miss - run + jacobian @ plan
    target = np.append(wanted, PRICE * opening * np.eye(HORIZON)[0])
    plan = lsq_linear(np.vstack([jacobian, moves]), target, (0, 1), method="bvls").x

    opening, plan = plan[0], np.append(plan[1:], plan[-1])
    measured = tank.send((opening, 5.0 * (t >= 250)))
    miss += 0.3 * (measured - stepper.step(opening) - miss)
    log.append((measured, opening))

temperatures, openings = np.transpose(log)
print(f"Mean distance from the last setpoint: {np.abs(temperatures[-40:] - 50).mean():.2f} °C")

_, (above, below) = plt.subplots(2, sharex=True, layout="constrained")
above.plot(temperatures, label="measured")
above.plot(setpoints, "k:", label="setpoint")
above.set(ylabel="temperature, °C")
above.legend()
below.plot(openings)
below.set(xlabel="step", ylabel="valve")
plt.show()

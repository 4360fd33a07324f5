"""The simulated tasks, by name. A new task is a module and a line here."""

from collections.abc import Callable
from functools import partial

import numpy as np

from robot.errors import InputError
from surgical3d.tasks.base import Task
from surgical3d.tasks.peg import PegPickup

TaskMaker = Callable[[np.random.Generator, float], Task]  # From the scene's random numbers and the camera's delay.

TASKS: dict[str, TaskMaker] = {
    "peg": partial(PegPickup, region=(0.020, 0.020), depth_range=0.0),
    "peg-wide": partial(PegPickup, region=(0.045, 0.030), depth_range=0.030),
}


def find_task(name: str) -> TaskMaker:
    if name not in TASKS:
        raise InputError(f"There is no task called {name}. The tasks are {', '.join(TASKS)}.")
    return TASKS[name]

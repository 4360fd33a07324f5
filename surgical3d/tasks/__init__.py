"""The simulated tasks, by name. A new task is a module and a line here."""

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np

from robot.camera import StereoCalibration
from robot.errors import InputError
from surgical3d.tasks.base import Task
from surgical3d.tasks.gallbladder import GallbladderDissection
from surgical3d.tasks.knot import KnotTying
from surgical3d.tasks.peg import PegPickup

# From the scene's random numbers, the camera, and its delay.
TaskMaker = Callable[[np.random.Generator, StereoCalibration, float], Task]

TASKS: dict[str, TaskMaker] = {
    "peg": partial(PegPickup, region=(0.020, 0.020), depth_range=0.0),
    "peg-wide": partial(PegPickup, region=(0.045, 0.030), depth_range=0.030),
    "knot": KnotTying,
    "gallbladder": GallbladderDissection,
}


def find_task(name: str) -> TaskMaker:
    if name not in TASKS:
        raise InputError(f"There is no task called {name}. The tasks are {', '.join(TASKS)}.")
    return TASKS[name]


def describe_task(name: str) -> dict[str, str]:
    """Its `goal` and what is `simplified`, from its module's docstring."""
    maker = find_task(name)
    text = inspect.getdoc(inspect.getmodule(maker.func if isinstance(maker, partial) else maker)) or ""
    goal, _, simplified = text.partition("\n\n")
    return {"goal": " ".join(goal.split()), "simplified": " ".join(simplified.split())}

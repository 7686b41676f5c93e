"""The outside of a job: it starts the process in which the task and the model run."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

from fieldshift.campaign.imports import preload
from fieldshift.campaign.job import Context, Record
from fieldshift.errors import InputError
from fieldshift.studies.dali.cache import remove_calls
from fieldshift.studies.dali.hosting.host import Host
from fieldshift.studies.dali.hosting.process import Stopped, tell
from fieldshift.studies.dali.hosting.remote import Measured

__all__ = ["isolated", "run"]

Inputs = Mapping[str, Any]
Task = Callable[[Inputs, Context], Record]


def isolated(task: Task) -> Task:
    """Run a task in a fresh process, as every task must that uses ``setup.running``.

    The model is called in that same process, so a call costs no message.
    """

    @wraps(task)
    def outside(inputs: Inputs, context: Context) -> Record:
        model: Measured = inputs["model"]
        # Calls that other jobs of this run have made are in neither list.
        remove_calls(context.cache, model.earlier if context.afresh else model.outdated)
        sent = replace(context, comm=None, cache=context.cache.absolute(), progress=tell)
        try:
            with Host(model.version.user) as host:
                return host.call(_inside, outside, inputs, sent, listener=context.progress)
        except Stopped as stop:
            raise InputError(str(stop)) from None

    return outside


def _inside(task: Any, inputs: Inputs, context: Context) -> Record:
    return task.__wrapped__(inputs, context)


@isolated
def run(inputs: Inputs, context: Context) -> Record:
    """The job of a ``dali`` study."""
    preload("scipy.stats")  # here, so that only one process imports SciPy
    from fieldshift.studies.dali import tasks

    return tasks.run(inputs, context)

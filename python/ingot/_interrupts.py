"""Lets Ctrl-C, or any other signal whose handler raises, end a native run."""

import ctypes
import threading
from collections.abc import Iterator

from ingot import _c_api as c
from ingot._errors import Error

_resume = c.Poll(next)


def run_interruptibly(executor: ctypes.c_void_p) -> None:
    """Runs the executor. An exception from a signal's handler cancels the run, and is raised."""
    # Python handles signals only on the main thread.
    if threading.current_thread() is not threading.main_thread():
        c.executor_run(executor)
        return
    raised: list[BaseException] = []
    polls = _handle_signals(raised)
    try:
        if not next(polls):
            c.executor_run_with_poll(executor, _resume, polls)
    except Error:
        if not raised:
            raise
    if raised:
        raise raised.pop()


def _handle_signals(raised: list[BaseException]) -> Iterator[int]:
    """Each step runs the handlers of pending signals, and gives 1 if one of them raised.

    Python runs them on entering a function, before any `try` in it, and ctypes drops what a
    callback raises. A generator is resumed inside its `try`.
    """
    try:
        yield 0
        while True:
            ctypes.pythonapi.PyErr_CheckSignals()
            yield 0
    except GeneratorExit:
        raise
    except BaseException as error:
        raised.append(error)
        yield 1

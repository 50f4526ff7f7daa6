"""Runs programs before a deadline."""

import os
import shutil
import signal
import subprocess
import time


class Skipped(Exception):
    """A step cannot run here: its tool is absent or refuses the device, or time is up."""


class Failed(Exception):
    """A step went wrong. The text is the command and all that it printed."""


class Commands:
    def __init__(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def __call__(self, *command: object, limit: float = 120) -> str:
        """What the command prints. After `limit` seconds it has failed."""
        words = list(map(str, command))
        allowed = min(limit, self.seconds_left())
        if allowed <= 0:
            raise Skipped("the deadline has passed")
        pipe = subprocess.PIPE
        # In a session of its own, so that its workers can be ended with it.
        with subprocess.Popen(
            words, stdout=pipe, stderr=pipe, text=True, start_new_session=True
        ) as process:
            try:
                output, errors = process.communicate(timeout=allowed)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                if allowed < limit:
                    raise Skipped("the deadline ended it") from None
                raise Failed(f"{' '.join(words)}\ntook more than {limit:.0f} s") from None
        if process.returncode != 0:
            raise Failed(f"{' '.join(words)}\n{output}{errors}")
        return output.strip()


def find_tool(name: str, folder: str) -> str:
    found = shutil.which(name) or shutil.which(name, path=folder)
    if not found:
        raise Skipped(f"{name} is not installed")
    return found

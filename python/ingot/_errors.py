import enum


class Status(enum.IntEnum):
    """The kind of a failure, as in ingot/runtime.h."""

    ARGUMENT = 1
    FILE = 2
    DAMAGED = 3
    UNSUPPORTED = 4
    RESOURCES = 5
    RUN = 6
    INTERNAL = 7
    DEVICE = 8
    CANCELLED = 9


class Error(RuntimeError):
    """The message names the cause and the remedy. `Status.INTERNAL` means a bug in Ingot."""

    def __init__(self, message: str, status: int = Status.ARGUMENT) -> None:
        super().__init__(message)
        self.status = Status(status)

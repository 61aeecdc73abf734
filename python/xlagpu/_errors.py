"""The exceptions of the package."""


class Error(Exception):
    """libxlagpu refused or failed. `status` is XLA's name for why, such as "UNIMPLEMENTED"."""

    def __init__(self, message: str, status: str = "INVALID_ARGUMENT") -> None:
        super().__init__(message)
        self.status = status


class ExportError(Error):
    """The function cannot become an executable that xlagpu runs."""

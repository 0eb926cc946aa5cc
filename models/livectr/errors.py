"""The errors that livectr raises on purpose. Their text is written for the user."""


class LivectrError(Exception):
    """Something that the user has to put right. The command line prints it without a traceback."""


class InputError(LivectrError, ValueError):
    """A record that cannot be encoded: the `index`-th of its batch, for a `reason` that is one of a few fixed words."""

    def __init__(self, cause: str, field: str = "", reason: str = "bad_value", index: int = 0) -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.cause, self.field, self.reason, self.index = cause, field, reason, index

    def within(self, parent: str, index: int = 0) -> "InputError":
        """Return the same error, as seen from the `index`-th of some larger records that hold this one as `parent`."""
        return InputError(self.cause, ".".join(filter(None, (parent, self.field))), self.reason, index)


class DamagedError(LivectrError):
    """A snapshot file is not what was written."""


class BusyError(LivectrError):
    """Another process is writing to the store."""


class SupersededError(LivectrError):
    """Another process has taken this one's place as the store's writer."""

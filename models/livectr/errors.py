"""The errors that livectr raises on purpose. Their text is written for the user."""


class LivectrError(Exception):
    """Something that the user has to put right. The command line prints it without a traceback."""

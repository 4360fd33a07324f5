"""The error that commands show without a traceback."""


class InputError(Exception):
    """A file or setting cannot be used. The message names it, the cause and, where there is one, the remedy."""

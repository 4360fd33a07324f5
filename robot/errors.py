"""The error that commands show without a traceback."""

# What Python raises when parsed values have another form than was expected.
MALFORMED = (LookupError, ValueError, TypeError, AttributeError, OverflowError, RecursionError)


class InputError(Exception):
    """A file or setting cannot be used. The message names it, the cause and, where there is one, the remedy."""

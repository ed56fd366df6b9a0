"""The errors that users can mend themselves."""


class InputError(ValueError):
    """Bad input. The message names the file or value, the cause and the remedy.

    The command line prints it without a traceback.
    """


class CannotLoad(InputError):
    """A saved model is intact, but needs something first: consent, code or a pretrained encoder."""

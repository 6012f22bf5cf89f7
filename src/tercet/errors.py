"""The one error and the one warning that users meet."""


class InputError(ValueError):
    """A mistake in the data, formula or options. The message says what to try."""


class TercetWarning(UserWarning):
    """A note that bears on the numbers of the table just computed."""

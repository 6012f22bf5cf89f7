"""Notes that several analyses share."""


def effort_note(name: str) -> str:
    return f"The Bayes factor for {name} reached the limit on effort. Read it with its error."

"""Answer "is this host blocked?" from a local copy of the verdict topic."""

from stream.verdicts.lookup.answers import Answer, Lookup, NotReady

__all__ = ["Answer", "Lookup", "NotReady"]

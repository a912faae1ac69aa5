from stream.service.outcomes import OutcomeCounter as Tally

__all__ = ["Tally"]

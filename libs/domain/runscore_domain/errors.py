"""Every failure that Runscore expects. Each message is safe to show and to log; any other exception is a bug."""


class RunscoreError(Exception):
    """`fields` go beside the message in the API's answer."""

    def __init__(self, message: str, **fields: object) -> None:
        super().__init__(message)
        self.fields = fields


class BadInputError(RunscoreError):
    """The request's input cannot be read."""


class BadEventError(BadInputError):
    pass


class BadQueryError(BadInputError):
    pass


class BadBodyError(BadInputError):
    """The body can be read, but its fields are wrong."""


class TooLargeError(BadInputError):
    pass


class TranscriptTooLargeError(TooLargeError):
    pass


class UnsupportedFormatError(BadInputError):
    pass


class StalledUploadError(BadInputError):
    pass


class UnauthenticatedError(RunscoreError):
    pass


class ForbiddenError(RunscoreError):
    pass


class TooManyTriesError(RunscoreError):
    pass


class NotFoundError(RunscoreError):
    pass


class UnknownSessionError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("no session has that id")


class UnknownEvaluatorError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("no evaluator has that name")


class ConflictError(RunscoreError):
    """The request conflicts with what is stored."""


class NoEvaluatorError(RunscoreError):
    def __init__(self, message: str = "no evaluator is set; add one, or set EVALUATOR_ENDPOINT") -> None:
        super().__init__(message)


class QueryTooSlowError(RunscoreError):
    pass


class UnavailableError(RunscoreError):
    """The same request may work later. `fix` is what an operator can do about it."""

    def __init__(self, message: str, fix: str = "", **fields: object) -> None:
        super().__init__(message, **fields)
        self.fix = fix


class StoreUnavailableError(UnavailableError):
    pass


class BrokerUnavailableError(UnavailableError):
    pass


class SettingsError(RunscoreError):
    """The message is one line that names the variable. It never quotes the value, which may be a secret."""


class NoReplyError(RunscoreError):
    """The call to the evaluator timed out, or met a network error."""


class ProtocolError(RunscoreError):
    """The evaluator's answer breaks the contract."""

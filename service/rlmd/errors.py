"""Every error that rlmd raises on purpose."""


class RlmdError(Exception):
    """An error whose message is fit to show as it is."""


class SetupError(RlmdError):
    """The machine or the settings do not let rlmd start. The message says what to do."""


class RequestError(RlmdError, ValueError):
    """A request that is refused. It becomes an RFC 9457 problem, also from inside pydantic."""

    status = 400
    code = "bad_request"

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.field = field
        self.reason = message


class Unauthorized(RequestError):
    """The request has no valid key or token."""

    status = 401
    code = "unauthorized"


class Forbidden(RequestError):
    """The caller is known, and has no role that allows the request."""

    status = 403
    code = "forbidden"


class NotFound(RequestError):
    """The thing does not exist, or belongs to another tenant."""

    status = 404
    code = "not_found"


class NotYours(NotFound):
    """The thing is another person's. Only the audit log tells this from its absence."""


class Conflict(RequestError):
    """The thing's present state does not allow the request."""

    status = 409
    code = "conflict"


class TooLarge(RequestError):
    """The request is past a limit of size."""

    status = 413
    code = "too_large"


class Invalid(RequestError):
    """A field of the request has a value that cannot be used."""

    status = 422
    code = "invalid_request"


class OverQuota(RequestError):
    """The tenant already has as many queued or running runs as it may."""

    status = 429
    code = "over_quota"


class Unavailable(RequestError):
    """A part that this needs is away for now."""

    status = 503
    code = "unavailable"


class RunFailure(RlmdError):
    """Ends a run as `failed`. Errors that the model can repair are results, never exceptions."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        """For passing between processes. Unpickling would otherwise word the message twice."""
        return _blank_failure, (type(self), str(self)), vars(self)


def _blank_failure(kind: type[RunFailure], message: str) -> RunFailure:
    return kind.__new__(kind, message)


class SandboxUnavailable(RunFailure):
    """No sandbox could be started for the run."""

    def __init__(self, message: str) -> None:
        super().__init__("sandbox_unavailable", message)


class StorageFailure(RunFailure):
    """A disk is full, or the blob store cannot be reached."""

    def __init__(self, message: str, *, full: bool = False) -> None:
        super().__init__("storage_full" if full else "storage_unavailable", message)
        self.full = full


class SourceError(RunFailure):
    """A lakehouse, semantic model or destination failed. In a cell, the model hears of it."""

    def __init__(self, message: str) -> None:
        super().__init__("input_unavailable", message)


class OverBudget(RunFailure):
    """The next call could pass a cap. The code is the cap's name."""


class ModelFailure(RunFailure):
    """The provider rejected the call, or kept failing."""

    def __init__(self, message: str) -> None:
        super().__init__("model_error", message)


class CallLost(ModelFailure):
    """The process that made the call died, so the call may have been billed."""

    def __init__(self) -> None:
        super().__init__("The process that called the model died.")


class ModelRefused(RunFailure):
    """The model, or its provider's content filter, will not answer this prompt."""

    def __init__(self, reason: str) -> None:
        super().__init__("model_refused", f"The model refused to answer: {reason}")


class ModelTimeout(RunFailure):
    """The provider took the call and never answered, so the call may have been billed."""

    def __init__(self, message: str) -> None:
        super().__init__("model_timeout", message)


class ContextOverflow(RunFailure):
    """The prompt is longer than the model's context window."""

    def __init__(self, message: str) -> None:
        super().__init__("context_overflow", message)


class HostError(RlmdError):
    """A host call is refused or failed, in a way that the model can act on."""


class RunReleased(RlmdError):
    """This worker no longer holds the run: it was cancelled, handed back or taken over."""

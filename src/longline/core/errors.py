"""The one tree of expected failures. Each has a stable code, a next step, and says whether a repeat is safe."""

from typing import ClassVar


class LonglineError(Exception):
    """A failure that its reader can act on. Anything else that is raised is a bug."""

    code: ClassVar[str] = "INTERNAL_ERROR"
    retriable: bool = False

    def __init__(self, message: str, suggestion: str = "", *, output: str = "", local: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.suggestion = suggestion
        self.output = output
        self.local = local
        """Whether it is about a file on this machine."""

    @staticmethod
    def unexpected(error: Exception) -> "LonglineError":
        """What the model is told of a bug. Its text may hold anything, so that stays in the log."""
        return LonglineError(f"Longline failed unexpectedly ({type(error).__name__}); its log has the details.")

    def __str__(self) -> str:
        return self.message


class ConfigError(LonglineError):
    code = "CONFIG_INVALID"


class InvalidArgument(LonglineError):
    code = "INVALID_ARGUMENT"


class HostNotFound(LonglineError):
    code = "HOST_NOT_FOUND"


class IdNotFound(LonglineError):
    code = "ID_NOT_FOUND"


class LimitReached(LonglineError):
    code = "LIMIT_REACHED"
    retriable = True


class Unsupported(LonglineError):
    code = "UNSUPPORTED"


class UnsupportedInShellMode(Unsupported):
    code = "UNSUPPORTED_IN_SHELL_MODE"


class ConnectionFailed(LonglineError):
    """The host was not reached, or the link broke before anything could change."""

    code = "CONNECTION_FAILED"
    retriable = True


class ConnectTimeout(ConnectionFailed):
    pass


class AuthFailed(LonglineError):
    code = "AUTH_FAILED"


class HostKeyChanged(LonglineError):
    code = "HOST_KEY_CHANGED"


class HostKeyUnknown(LonglineError):
    code = "HOST_KEY_UNKNOWN"


class OutcomeUnknown(LonglineError):
    """The link broke after the work was sent, so it may or may not have been done."""

    code = "OUTCOME_UNKNOWN"


class CommandTimeout(LonglineError):
    code = "COMMAND_TIMEOUT"


class Cancelled(LonglineError):
    code = "CANCELLED"


class NotRun(LonglineError):
    code = "NOT_RUN"
    retriable = True


class RolledBack(LonglineError):
    code = "ROLLED_BACK"


class SessionLost(LonglineError):
    code = "SESSION_LOST"


class CommandRefused(LonglineError):
    code = "COMMAND_REFUSED"


class ApprovalRequired(LonglineError):
    code = "APPROVAL_REQUIRED"
    retriable = True

    def __init__(self, message: str, suggestion: str = "", *, approval: str = "", question: str = "") -> None:
        super().__init__(message, suggestion)
        self.approval = approval
        self.question = question


class ApprovalDenied(LonglineError):
    code = "APPROVAL_DENIED"


class LocalPathNotAllowed(LonglineError):
    code = "LOCAL_PATH_NOT_ALLOWED"


class RemotePathNotAllowed(LonglineError):
    code = "REMOTE_PATH_NOT_ALLOWED"


class FileNotFound(LonglineError):
    code = "FILE_NOT_FOUND"


class PermissionDenied(LonglineError):
    code = "PERMISSION_DENIED"


class FileChanged(LonglineError):
    code = "FILE_CHANGED"


class ValidationFailed(LonglineError):
    code = "VALIDATION_FAILED"


class FileFailed(LonglineError):
    """A file operation failed for a cause with no code of its own, such as a full disk."""

    code = "FILE_OPERATION_FAILED"


class StoreFailed(LonglineError):
    """The state file can't be read or written. What can't be audited is not sent."""

    code = "STORE_FAILED"

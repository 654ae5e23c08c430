"""What a removal comes to in its line, where the directory may be in doubt and a file may be put back."""

from longline.guard import findings, paths
from longline.guard.call import Call
from longline.guard.findings import WRITE, Finding
from longline.guard.values import FOUND, likely


def removal(call: Call, path: str, recursive: bool = True) -> Finding:
    state = call.state
    recursive, path = recursive or FOUND in path, path.replace(FOUND, "")
    finding = paths.removing(path, state.cwd, state.home, recursive)
    if finding is WRITE and recursive and state.cwd_if_cd_failed and _is_whole_directory(path):
        return findings.UNCHECKED_CD
    return finding


def _is_whole_directory(path: str) -> bool:
    return likely(path).startswith((".", "*")) and paths.without_wildcards(paths.resolve(path, "/here")) == "/here"


def vacate(call: Call, place: str) -> Finding:
    """Takes away a critical file that the host can do without for a moment. The line must `refill` its place."""
    call.engine.vacated[call.state.machine, call.state.deferred, place] = call.text
    return WRITE


def refill(call: Call, place: str) -> None:
    call.engine.vacated.pop((call.state.machine, call.state.deferred, place), None)

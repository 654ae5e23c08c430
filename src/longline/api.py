"""Longline in a Python program. Every call passes the same door as an agent's: guard, approval, redaction, audit."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from longline.config.load import Sources, load_config
from longline.config.sources import DIALECTS
from longline.core import errors
from longline.core.output import Capture
from longline.core.text import decode
from longline.service.action import Action
from longline.service.commands import Execute
from longline.service.demand import Caller
from longline.service.door import Options, Service, open_service
from longline.service.files import Written
from longline.service.runs import Part
from longline.service.selection import select
from longline.service.transferred import Copied, Synced
from longline.service.transfers import Copy, Download, Upload
from longline.service.unpaged import Content, ReadUpTo
from longline.service.writing import WriteFile

if TYPE_CHECKING:
    from mcp.server import Server

__all__ = ["Completed", "Copied", "Host", "Hosts", "HostsFailed", "Longline", "Synced", "Written", "connect", "errors"]

P = ParamSpec("P")
T = TypeVar("T")
LocalPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Completed:
    """A command that ran to its end, whether or not it succeeded."""

    code: int | None
    """None after a signal, or on a device that reports no status."""
    signal: str | None
    stdout: str
    stderr: str
    seconds: float
    omitted: int
    """Bytes of output past the limit, which `stdout` and `stderr` lack."""
    notes: tuple[str, ...]
    """What Longline has to say about the run."""

    @property
    def ok(self) -> bool:
        return self.code == 0


class HostsFailed(errors.LonglineError):
    """Some hosts of a group gave no result. The others have done the work."""

    code = "HOSTS_FAILED"

    def __init__(self, results: dict[str, Any], failures: dict[str, errors.LonglineError]) -> None:
        name, first = next(iter(failures.items()))
        super().__init__(f"{len(failures)} of {len(results) + len(failures)} hosts failed. {name}: {first.message}")
        self.results = results
        self.errors = failures


@asynccontextmanager
async def connect(config_file: LocalPath | None = None, *, tools: str | None = None) -> AsyncIterator["Longline"]:
    """Each host is logged in to on first use. Leaving the block stops what still runs, and disconnects.

    `tools` is as `--tools`: the product whose tools `mcp_server` offers.
    """
    if tools is not None and tools not in DIALECTS:
        raise errors.InvalidArgument(f"tools must be one of {', '.join(DIALECTS)}.")
    sources = Sources(None if config_file is None else os.fspath(config_file), dialect=tools)
    config = await asyncio.to_thread(load_config, sources)
    async with open_service(config) as service:
        ssh = Longline(service)
        try:
            yield ssh
        finally:
            ssh._open = None


class Longline:
    """What `connect` gives."""

    def __init__(self, service: Service) -> None:
        self._open: Service | None = service

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the command line would print about the configuration."""
        return self._service.config.warnings

    def host(self, name: str | None = None) -> "Host":
        """The name may be left out when only one host is registered."""
        first, *others = select(self._service.config, name)
        if others:
            raise errors.InvalidArgument(f"{name!r} names {len(others) + 1} hosts.", "Use hosts() for several.")
        return Host(self, first.name)

    def hosts(self, selector: str = "*") -> "Hosts":
        """Names, `web*` or `tag:prod`, joined by commas."""
        return Hosts(self, tuple(host.name for host in select(self._service.config, selector)))

    def mcp_server(self) -> "Server[Any]":
        """The SDK's low-level server over the same connections, for a client in this process or on stdio."""
        from longline.server.app import build_server

        return build_server(self._service)

    @property
    def _service(self) -> Service:
        if self._open is None:
            raise errors.InvalidArgument("The `async with connect(...)` block has ended.")
        return self._open


class Hosts:
    """Each method gives a result for every host, by name, or raises `HostsFailed`.

    The call is judged for all hosts first. If one refuses it, that error is raised and no host is touched.
    """

    def __init__(self, ssh: Longline, names: tuple[str, ...]) -> None:
        self._ssh = ssh
        self.names = names

    async def run(
        self,
        command: str,
        *,
        cwd: str | None = None,
        stdin: str | None = None,
        sudo: bool = False,
        timeout: float | None = None,
        batch: int | None = None,
    ) -> dict[str, Completed]:
        """Run a shell line or a script. `batch` takes that many hosts at a time, and halts after a failure."""
        for name, value in (("timeout", timeout), ("batch", batch)):
            if value is not None and not value > 0:
                raise errors.InvalidArgument(f"{name} must be above 0.")
        action = Execute(command, cwd, stdin, sudo=sudo)
        return await self._perform("run", action, Options(timeout, batch=batch), _capturing)

    async def read(self, path: str, *, sudo: bool = False) -> dict[str, str]:
        """All of a UTF-8 file, with secrets masked."""
        return await self._perform("read", ReadUpTo(path, sudo=sudo), follow=lambda part: partial(_whole_text, part))

    async def write(
        self,
        path: str,
        content: str,
        *,
        append: bool = False,
        mode: int | None = None,
        validate: str | None = None,
        sudo: bool = False,
    ) -> dict[str, Written]:
        """Atomic, and undoable by `longline undo`. `mode` is as for os.chmod: 0o640."""
        octal = None if mode is None else f"{mode:04o}"
        return await self._perform("write", WriteFile(path, content, append, octal, validate=validate, sudo=sudo))

    async def upload(
        self, local: LocalPath, remote: str, *, exclude: Sequence[str] = (), delete: bool = False, dry_run: bool = False
    ) -> dict[str, Copied | Synced]:
        """A file, or a directory as `remote` itself. `exclude` holds gitignore patterns."""
        action = Upload(_absolute(local), remote, exclude=_lines(exclude), delete=delete, dry_run=dry_run)
        return await self._perform("upload", action)

    async def _perform(
        self,
        verb: str,
        action: Action[Any],
        options: Options = Options(),  # noqa: B008
        follow: Callable[[Part], Callable[[], Any]] = lambda part: lambda: part.error or part.result,
    ) -> dict[str, Any]:
        """`follow` is given each host's part before it begins, and returns what gives its outcome."""
        service = self._ssh._service
        await service.refresh()
        run = await service.start(Caller(f"api.{verb}", "python"), ",".join(self.names), action, options)
        pending = {part.host: follow(part) for part in run.parts}
        run.task.add_done_callback(lambda _: service.registry.forget(run))
        try:
            await run.wait(None)
        except asyncio.CancelledError:
            run.stop()
            await run.wait(None)
            raise
        outcomes = {name: outcome() for name, outcome in pending.items()}
        if failures := {name: found for name, found in outcomes.items() if isinstance(found, errors.LonglineError)}:
            raise HostsFailed({name: found for name, found in outcomes.items() if name not in failures}, failures)
        return outcomes


def _on_one(
    method: Callable[Concatenate[Hosts, P], Awaitable[dict[str, T]]],
) -> Callable[Concatenate["Host", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def on_one(self: "Host", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _only(method(self._group, *args, **kwargs))

    return on_one


async def _only(results: Awaitable[dict[str, T]]) -> T:
    try:
        (result,) = (await results).values()
    except HostsFailed as failed:
        raise next(iter(failed.errors.values())) from None
    return result


class Host:
    """The methods of `Hosts`, giving this host's result or raising its error, and two that take only one host."""

    def __init__(self, ssh: Longline, name: str) -> None:
        self._group = Hosts(ssh, (name,))
        self.name = name

    run = _on_one(Hosts.run)
    read = _on_one(Hosts.read)
    write = _on_one(Hosts.write)
    upload = _on_one(Hosts.upload)

    async def download(
        self, remote: str, local: LocalPath, *, exclude: Sequence[str] = (), delete: bool = False, dry_run: bool = False
    ) -> Copied | Synced:
        action = Download(remote, _absolute(local), exclude=_lines(exclude), delete=delete, dry_run=dry_run)
        done: Copied | Synced = await _only(self._group._perform("download", action))
        return done

    async def copy(self, path: str, to: "Host", to_path: str) -> Copied | Synced:
        """Stream a file or a directory to another host."""
        done: Copied | Synced = await _only(to._group._perform("copy", Copy(self.name, path, to.name, to_path)))
        return done


def _capturing(part: Part) -> Callable[[], Completed | errors.LonglineError]:
    kept = Capture(part.job.host.max_output_bytes)
    part.output.tap = kept.add
    return partial(_completed, part, kept)


def _completed(part: Part, kept: Capture) -> Completed | errors.LonglineError:
    stdout, stderr = (decode(bytes(stream)) for stream in kept.streams)
    if part.error:
        part.error.output = part.error.output or stdout + stderr
        return part.error
    ending, notes = part.result, tuple(part.output.notes)
    return Completed(ending.code, ending.signal, stdout, stderr, part.seconds, kept.omitted, notes)


def _whole_text(part: Part) -> str | errors.LonglineError:
    if part.error:
        return part.error
    file: Content = part.result
    if file.more or file.escaped:
        fault = f"has more than {file.limit} bytes" if file.more else "is not UTF-8 text"
        return errors.InvalidArgument(f"{file.path} {fault}.", "Download it.")
    return file.text


def _absolute(path: LocalPath) -> str:
    """From the program's directory. A final slash, which means "into this folder", stays."""
    if not os.fspath(path):
        raise errors.InvalidArgument("A local path must not be empty.")
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def _lines(patterns: Sequence[str]) -> str:
    return patterns if isinstance(patterns, str) else "\n".join(patterns)

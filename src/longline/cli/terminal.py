"""Driving the service from a terminal, for every subcommand that acts on hosts.

    with Terminal(sources, "exec") as terminal:
        run = terminal.perform(hosts, action, options)

`perform` returns when the run has ended, whether by itself or by Ctrl-C. Its output can be read until the block ends.
"""

import asyncio
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from time import monotonic
from typing import Any, Self

import click

from longline.cli.running import log_to_stderr, new_loop
from longline.config.load import Sources, load_config
from longline.core.errors import ApprovalRequired
from longline.core.text import printable, size
from longline.service.action import Action
from longline.service.demand import Caller
from longline.service.door import Options, Service
from longline.service.records import Records, user_at_terminal
from longline.service.runs import Run

REDRAW_S = 0.2
ECHO_S = 1.0  # wrappers such as `timeout` and `uv run` deliver one signal twice


class Terminal:
    def __init__(self, sources: Sources, subcommand: str) -> None:
        config = load_config(sources)
        self.service = Service(config)
        self.caller = Caller(f"longline {subcommand}", user_at_terminal())
        self.signal: int | None = None
        """The one that stopped the run, if one did."""
        self._runner = asyncio.Runner(loop_factory=new_loop)
        log_to_stderr(config.log_level if "--log-level" in sources.flags else "error", self.service.reloader.secrets)
        for warning in config.warnings:
            say(f"warning: {warning}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._runner.run(self.service.close())

    def perform(
        self, hosts: str | None, action: Action[Any], options: Options, watch: Callable[[Run], None] | None = None
    ) -> Run:
        """`watch` is given the run before any host has answered."""
        while True:
            try:
                return self._runner.run(self._perform(hosts, action, options, watch))
            except ApprovalRequired as required:
                self._ask(required)

    async def _perform(
        self, hosts: str | None, action: Action[Any], options: Options, watch: Callable[[Run], None] | None
    ) -> Run:
        run = await self.service.start(self.caller, hosts, action, options)
        if watch:
            watch(run)
        with self._stopping_on_signal(run):
            await _wait(run)
        return run

    def _ask(self, required: ApprovalRequired) -> None:
        """Returns once the person has decided. The door then acts on that, as it does for an agent."""
        from longline.cli.approve import ask_about, show_request

        required.suggestion = f"Run `longline approve {required.approval}` in a terminal, then this command again."
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            raise required
        with closing(Records(self.service.config.state_dir)) as records, redirect_stdout(sys.stderr):
            pending = records.find(required.approval)
            show_request(pending)
            if (approved := ask_about(pending)) is None:
                raise required
            records.decide(pending, approved)

    @contextmanager
    def _stopping_on_signal(self, run: Run) -> Iterator[None]:
        loop, first_at = asyncio.get_running_loop(), 0.0

        def handle(number: int, _: object) -> None:
            nonlocal first_at
            if self.signal is None:
                self.signal, first_at = number, monotonic()
                loop.call_soon_threadsafe(run.stop)
            elif monotonic() - first_at > ECHO_S:
                raise SystemExit(128 + number)

        with ExitStack() as undo:
            for number in {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
                if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                    undo.callback(signal.signal, number, signal.signal(number, handle))
            yield


def say(text: str) -> None:
    """Longline's own words go to stderr, so that stdout holds only the result."""
    click.echo(printable(text, keep="\n"), err=True)


async def _wait(run: Run) -> None:
    """A bar is drawn once there is something to count, so a quick run or a lone command never has one."""
    while not (sys.stderr.isatty() and (len(run.parts) > 1 or run.parts[0].job.total)):
        if await run.wait(REDRAW_S):
            return
    if await run.wait(REDRAW_S):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("")
        while not run.done:
            done, total, text = _progress(run)
            bar.update(task, completed=done, total=total, description=text, refresh=True)
            await run.wait(REDRAW_S)


def _progress(run: Run) -> tuple[int, int, str]:
    if len(run.parts) == 1:
        job = run.parts[0].job
        return job.done, job.total, f"{size(job.done)} of {size(job.total)}"
    left = [part.host for part in run.parts if not part.done]
    done = len(run.parts) - len(left)
    waiting = f", waiting for {', '.join(left)}" if len(left) <= 3 else ""
    return done, len(run.parts), f"{done} of {len(run.parts)} hosts{waiting}"

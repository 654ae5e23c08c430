"""`longline demo`: try Longline with no host of your own."""

import os

import click


@click.command()
@click.option("--serve", is_flag=True, help="Serve the demo host to your own MCP client, on stdio.")
def demo(serve: bool) -> None:
    """Take a short tour against a throwaway SSH host.

    The host is no sandbox: its commands run on this machine, as you.
    """
    if os.name != "posix":
        raise click.ClickException("The demo host runs commands in a POSIX shell. On Windows, run the demo in WSL.")
    if serve:
        _serve()
    else:
        _tour()


def _tour() -> None:
    import asyncio

    from rich.console import Console

    from longline.cli.running import log_to_stderr
    from longline.demo.tour import run_tour

    log_to_stderr("error")  # the refusals that the tour shows would otherwise be logged in between
    asyncio.run(run_tour(Console(highlight=False)))


def _serve() -> None:
    from longline.cli.running import log_to_stderr, new_loop
    from longline.demo.stage import open_stage
    from longline.server.stdio import serve_stdio

    log_to_stderr("info")
    with open_stage() as stage:
        click.echo(
            'Serving the host "demo" over MCP on stdio. It is no sandbox: its commands run on this machine, as you.\n'
            f"They start in {stage.host.home}, which is removed on exit.",
            err=True,
        )
        new_loop().run_until_complete(serve_stdio(stage.config))
    os._exit(0)  # after a signal, a thread of the SDK may still be reading stdin

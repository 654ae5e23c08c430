"""`longline completion`, and what a Tab offers."""

import re

import click
from click.shell_completion import CompletionItem, get_completion_class

_PLAIN = re.compile(r"[\w.@+-]+")  # bash would insert any other name unquoted


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and host names.

    \b
    bash, in ~/.bashrc:                eval "$(longline completion bash)"
    zsh, in ~/.zshrc after compinit:   eval "$(longline completion zsh)"
    fish, in config.fish:              longline completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "longline", "_LONGLINE_COMPLETE").source())


def equip(command: click.Command) -> None:
    """For a command that is being completed, not run: say which of its parameters are hosts, and which are paths."""
    for param in command.params:
        if isinstance(param, click.Argument) and param.name in ("host", "hosts"):
            param.type = _Hosts()
        elif param.metavar == "PATH" or param.name in ("source", "target"):
            param.type = click.Path()


class _Hosts(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from longline.cli.init_outline import config_path, host_names

        before, comma, last = incomplete.rpartition(",")
        names = host_names(config_path(next(iter(ctx.params.get("config_file") or ()), None)))
        fitting = (name for name in names if name.startswith(last) and name not in before.split(","))
        return [CompletionItem(before + comma + name) for name in fitting if _PLAIN.fullmatch(name)]

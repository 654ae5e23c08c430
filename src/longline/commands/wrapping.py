"""What goes around a command on one host: its directory, sudo and the operator's template, from the inside out."""

from longline.commands.command import Command
from longline.commands.process import new_announcement
from longline.config.model import Host
from longline.core.errors import Unsupported
from longline.shell.framing import Announcement
from longline.shell.logins import Login
from longline.shell.posix import Posix, announced
from longline.shell.powershell import PowerShell
from longline.ssh.channel import Channel


def language(login: Login, channel: Channel) -> Posix | PowerShell:
    if login.powershell:
        return PowerShell(native=login is Login.POWERSHELL)
    return Posix(native=login is not Login.OTHER_UNIX, needs_session=not channel.openssh)


def needs_sudo(command: Command, host: Host) -> bool:
    """Root needs none, and may not have it installed. A template may lead to another account."""
    return command.sudo and (host.username != "root" or bool(command.templated and host.command_template))


def wrap(command: Command, host: Host, login: Login) -> tuple[str, Announcement | None]:
    """The script for the login shell, and the announcement of any second shell that it starts."""
    template = host.command_template if command.templated else None
    text, cwd, inner = command.text, command.cwd, None
    if login.powershell:
        if command.sudo:
            raise Unsupported(f"{host.name} runs PowerShell, which has no sudo.", "Leave sudo out.")
        return PowerShell(native=True).script(template.fill(text) if template else text, cwd), None
    if template and not template.takes_shell:
        text, template = template.fill(text), None
    posix = Posix(native=login is Login.POSIX and not template)
    if needs_sudo(command, host):
        inner = new_announcement()
        script = posix.under_sudo(inner.markers, text, cwd, with_password=host.sudo_password is not None)
    elif template:
        inner = new_announcement()
        script = announced(inner.markers, posix.script(text, cwd))
    else:
        return posix.script(text, cwd) if login.unix or cwd else text, None
    return posix.script(template.fill(script), None) if template else script, inner

"""Turning a failed connection or login into an error that names its cause and its fix."""

import os
import socket

import asyncssh

from longline.config.model import Host
from longline.core.errors import AuthFailed, ConnectionFailed, ConnectTimeout, LonglineError
from longline.core.text import printable
from longline.ssh.handshake import Handshake
from longline.ssh.proxies import RouteFailed

_MAX_QUOTE = 300


def explain(error: Exception, attempt: Handshake) -> LonglineError:
    if attempt.error:
        return attempt.error
    # A server that has had enough tries says goodbye, where a broken link just ends.
    dismissed = isinstance(error, asyncssh.DisconnectError) and not isinstance(error, asyncssh.ConnectionLost)
    if attempt.authenticating and dismissed:
        return _refused(error, attempt)
    if attempt.authenticating:
        cause = "it stopped answering" if isinstance(error, TimeoutError) else "it closed the connection"
        return _failed(
            attempt.host,
            f"{cause} during the login",
            "Try again. If it repeats, see the host's SSH log; a slow login needs a higher `connect_timeout`.",
        )
    return unreachable(error, attempt.host, connected=attempt.conn is not None)


def unreachable(error: Exception, host: Host, *, connected: bool) -> LonglineError:
    if isinstance(error, RouteFailed):
        failed = _failed(host, _quote(error.cause), error.fix)
        return AuthFailed(failed.message, failed.suggestion) if error.lasting else failed
    match error:
        case asyncssh.ChannelOpenError(code=asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED):
            cause = "the jump host does not allow forwarding to it"
            fix = "Its administrator can check AllowTcpForwarding, PermitOpen and the key's options."
        case asyncssh.ChannelOpenError():
            cause = f"the jump host could not connect to it: {_quote(error.reason)}"
            fix = "Check `host` and `port` as the jump host sees them, and that the host's SSH server is running."
        case TimeoutError() if host.proxy_command and not host.via:
            cause = f"no SSH handshake finished in {host.connect_timeout_s:g} s"
            fix = "See whether `ssh` reaches the host: the command cannot ask anything here."
        case socket.gaierror() | UnicodeError():
            cause, fix = "its name does not resolve", "Check `host` for a typo, and this machine's DNS or VPN."
        case TimeoutError() if connected:
            cause = f"the port is open, but no SSH handshake finished in {host.connect_timeout_s:g} s"
            fix = "Check that `port` is the SSH port. A very busy host needs a higher `connect_timeout`."
        case TimeoutError():
            cause = f"no answer in {host.connect_timeout_s:g} s"
            fix = "Check that the host is up, and that no firewall or missing VPN is in the way."
        case ConnectionRefusedError():
            cause, fix = "the connection was refused", "Check `port`, and that the host's SSH server is running."
        case asyncssh.KeyExchangeFailed():
            cause = f"the key exchange failed: {_quote(error.reason)}"
            fix = "If the host offers only obsolete algorithms, update its SSH server or set `legacy_algorithms: true`."
        case asyncssh.ConnectionLost() | ConnectionError():
            cause = "it closed the connection before the login"
            fix = (
                "Check that `port` is the SSH port. The host may also be starting, be overloaded (MaxStartups), "
                "or have banned this address."
            )
        case asyncssh.Error():
            cause, fix = f"the SSH handshake failed: {_quote(error.reason)}", "Check that `port` is the SSH port."
        case _:
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else _quote(str(error))
            fix = "Check `host` and `port`, that the host's SSH server is running, and the network between."
    failed = _failed(host, cause, fix)
    return ConnectTimeout(failed.message, fix) if isinstance(error, TimeoutError) else failed


def nothing_to_offer(host: Host, missing: list[str]) -> AuthFailed:
    return AuthFailed(
        printable(f"Cannot log in to {host.name}: there is no credential to offer: {'; '.join(missing)}."),
        "Set `key_file` or `password` for this host, or add a key to the agent with `ssh-add`.",
    )


def _refused(error: Exception, attempt: Handshake) -> AuthFailed:
    host, missing = attempt.host, attempt.credentials.offers.missing
    facts = [f"tried {', '.join(attempt.tried)}"] if attempt.tried else []
    fix = "Check `username`, and that the account's authorized_keys holds the key."
    if attempt.accepted:
        facts.append(f"it accepted {', '.join(attempt.accepted)} and wanted more")
    if attempt.password_expired:
        facts.append("the password has expired")
        fix = "Log in with `ssh` to change it, then update `password`."
    elif attempt.unanswered:
        facts.append(f'it asked "{_quote(attempt.unanswered)}", for which no answer is set')
        fix = "Set `password`, `totp_secret` or `otp`, or log in with `ssh` to see what the host wants."
    elif attempt.tried and attempt.tried[-1:] == attempt.accepted[-1:]:
        fix = "Set the next factor: `password`, `key_file`, `totp_secret` or `otp`."
    elif attempt.credentials.code_sent:
        fix = "Check `totp_secret` or `otp`, this machine's clock, and any `password`."
    elif attempt.credentials.password_sent and "the password" not in attempt.accepted:
        fix = "Check `username` and `password`, and that the host lets this account log in by password."
    elif host.password and not attempt.accepted:
        facts.append("it does not take passwords")
        fix = "Set `key_file` to a key that the account's authorized_keys holds."
    elif not attempt.credentials.offers.keys and not attempt.accepted:
        return nothing_to_offer(host, missing)
    elif not attempt.tried:
        facts.append("it does not take keys of this kind")
        fix = "Set `password` for this host, or use a key of another type."
    elif any(offer.method == "certificate" for offer in attempt.credentials.offers.keys):
        fix = "Check that the certificate is current, names this user, and is from an authority that the host trusts."
    if not isinstance(error, asyncssh.PermissionDenied):
        facts.append(f'it hung up with "{_quote(str(error))}"')
        if len(attempt.tried) > 2:
            fix = "Set `key_file` to the right key (its .pub file will do), so that no other is offered first."
    if attempt.banner.strip():
        facts.append(f'its banner says "{_quote(attempt.banner)}"')
    account = f" as {host.username}" if host.username else ""
    return AuthFailed(
        printable(f"{host.name} ({host.endpoint}) refused the login{account}: {'; '.join(facts + missing)}."), fix
    )


def _failed(host: Host, cause: str, fix: str) -> ConnectionFailed:
    way = host.via.name if host.via else host.proxy or (host.proxy_command and "its ProxyCommand")
    through = f" through {way}" if way else ""
    return ConnectionFailed(printable(f"Cannot connect to {host.name} ({host.endpoint}){through}: {cause}."), fix)


def _quote(text: str) -> str:
    """A host's words, on one line and of bounded length."""
    line = " ".join(text.split())
    return line if len(line) <= _MAX_QUOTE else f"{line[: _MAX_QUOTE // 2]} ... {line[-_MAX_QUOTE // 2 :]}"

"""Two savings in how asyncssh sends. They wrap protected methods, and change no packet that carries anything."""

from typing import Any

import asyncssh
from asyncssh.constants import MSG_IGNORE


def speed_up(channel: asyncssh.SSHClientChannel[bytes]) -> None:
    connection: Any = channel.get_connection()
    drop_padding(connection)
    _gather_packets(channel, connection)


def drop_padding(connection: Any) -> None:
    """asyncssh puts an empty packet before each real one. That defends CBC, and does nothing for an AEAD cipher."""
    if connection.get_extra_info("unpadded"):
        return
    connection.set_extra_info(unpadded=True)
    send = connection._send_packet

    def send_packet(kind: int, *rest: Any) -> None:
        cipher = connection._send_encryption
        if kind != MSG_IGNORE or cipher is None or cipher.needs_mac():
            send(kind, *rest)

    connection._send_packet = send_packet


def _gather_packets(channel: Any, connection: Any) -> None:
    """OpenSSH takes 32 KiB a packet, and a system call for each costs more than encrypting it."""
    flush = channel._flush_send_buf

    def flush_together() -> None:
        packets: list[bytes] = []
        send, connection._send = connection._send, packets.append
        try:
            flush()
        finally:
            connection._send = send
            if packets:
                send(b"".join(packets))

    channel._flush_send_buf = flush_together

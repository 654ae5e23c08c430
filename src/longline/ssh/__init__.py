"""Connections to hosts: logins, host keys, the pool, channels and SFTP. The only client use of asyncssh."""

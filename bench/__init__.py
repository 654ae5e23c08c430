"""Longline beside its peers, through real stdio and a private OpenSSH server. docs/performance.md has the method.

To add a server, write its driver and add it to `peers.PEERS`. To add a measurement, add it to `plan.SECTIONS`.
"""

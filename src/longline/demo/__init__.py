"""An SSH host that lives inside this process, and a tour of Longline against it.

The host is no sandbox: its commands run on this machine, as this user. Only its key and home folder are throwaway.
"""

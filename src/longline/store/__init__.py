"""What outlives a process, in one SQLite file that several share. Text arrives here already redacted."""

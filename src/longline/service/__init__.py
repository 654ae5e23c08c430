"""The one door to a host: select, judge, approve, act, redact, audit. Nothing above this layer goes around it."""

"""A value as its source spelled it, with its place, so that any source's errors read alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from longline.core.errors import ConfigError
from longline.core.text import printable


@dataclass(slots=True, repr=False)
class Setting:
    """Scalars stay text until their key says what they are, so the password `0123` is never the number 83."""

    value: "str | list[Setting] | dict[str, Setting] | None"
    place: str
    """A file and line, a flag or a variable."""
    key: str
    folder: Path
    """Where a relative path starts."""

    @property
    def origin(self) -> str:
        return f"{self.place}: {self.key}" if self.key else self.place

    def error(self, problem: str, fix: str) -> ConfigError:
        """Callers never quote the value: a slip of indentation can make a password part of any other setting."""
        return ConfigError(printable(f"{self.origin}: {problem}."), printable(fix))

    def holding(self, text: str) -> "Setting":
        """A part of this setting's value, for a reader whose errors should point here."""
        return Setting(text, self.place, self.key, self.folder)

    def text(self) -> str:
        if self.value is None:
            raise self.error("has no value", "Give it one, or remove it.")
        if not isinstance(self.value, str):
            raise self.error("must be a single value", "Put the value in quotes if it starts with [ or {.")
        return self.value

    def items(self) -> "list[Setting]":
        if not isinstance(self.value, list):
            raise self.error("must be a list", "Write it as [first, second], or as [] for none.")
        return self.value

    def entries(self) -> "dict[str, Setting]":
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(
                "must be a set of `key: value` lines", "Indent them alike, with a space after each colon and no dashes."
            )
        return self.value


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    import difflib

    near = difflib.get_close_matches(word.lower(), list(choices), n=5, cutoff=0.7)
    return min(near, key=lambda choice: sorted(choice) != sorted(word.lower()), default=None)  # swapped letters first

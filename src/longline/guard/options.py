"""Splits arguments into options and operands, as getopt does."""

from functools import cache

from longline.guard.values import DOUBT, SPLIT, could_be_option, may_be_several

_NO_ABBREVIATIONS = frozenset({"--", "--list"})


@cache
def names(listing: str) -> frozenset[str]:
    """Tables list names in one string, apart by spaces; each is split when it is first used."""
    return frozenset(listing.split())


class Options:
    """Handles clusters (`-rf`), attached and separate values, `--`, and abbreviated long options.

    `values` lists the options that take a value, and `attached` those whose value can only be joined to them. With
    `in_order`, options end at the first operand. With `whole`, `-name` is one option, not a cluster.
    """

    __slots__ = ("_values", "given", "operands", "uncertain")

    def __init__(
        self, args: list[str], values: str = "", *, attached: str = "", in_order: bool = False, whole: bool = False
    ) -> None:
        self.given: dict[str, list[str]] = {}
        self.operands: list[str] = []
        self.uncertain = False  # some argument could be an option that is not in `given`
        self._values = names(values)
        rest = iter(args)
        for arg in rest:
            if not arg.isascii():
                self.uncertain = self.uncertain or could_be_option(arg)
                if arg.lstrip(DOUBT).startswith("-"):
                    arg = arg.lstrip(DOUBT).removesuffix(SPLIT)
            if arg == "--":
                break
            if len(arg) < 2 or arg[0] != "-":
                self.operands.append(arg)
                if in_order:
                    break
                continue
            name, value = self._long(arg) if whole or arg[1] == "-" else self._cluster(arg, names(attached))
            if value is None and name in self._values:
                value = next(rest, "")
                self.uncertain = self.uncertain or may_be_several(value)
            self.given.setdefault(name, []).append(value or "")
        self.operands += rest

    def _long(self, arg: str) -> tuple[str, str | None]:
        name, equals, value = arg.partition("=")
        return name, value if equals else None

    def _cluster(self, arg: str, attached: frozenset[str]) -> tuple[str, str | None]:
        for index in range(1, len(arg) - 1):
            name = "-" + arg[index]
            if name in self._values or name in attached:
                return name, arg[index + 1 :]
            self.given.setdefault(name, []).append("")
        return "-" + arg[-1], None

    def has(self, listing: str) -> bool:
        return not names(listing).isdisjoint(self.given)

    def may_have(self, listing: str) -> bool:
        """Like `has`, but counts abbreviations too, and lets a listed `--name*` stand for a family."""
        if not self.given or not listing:
            return False
        if self.has(listing):
            return True
        longs = [name for name in self.given.keys() - self._values - _NO_ABBREVIATIONS if name.startswith("--")]
        return any(
            listed.startswith(name) or (listed[-1] == "*" and name.startswith(listed[:-1]))
            for name in longs
            for listed in names(listing)
        )

    def only(self, listing: str) -> bool:
        """Whether every option given is listed or takes a value."""
        return not self.uncertain and not self.given.keys() - names(listing) - self._values

    def all(self, listing: str) -> list[str]:
        return [value for name, values in self.given.items() if name in names(listing) for value in values]

    def last(self, listing: str) -> str | None:
        values = self.all(listing)
        return values[-1] if values else None

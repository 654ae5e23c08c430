"""The rules: one module a subject, each with a `RULES` table from program names to what judges them."""

import re
from functools import cache
from importlib import import_module

from longline.guard.call import Rule

SUBJECTS = """plain builtins wrappers files finders archives text system disks network packages git containers cloud
    databases servers interpreters"""


@cache
def all_rules() -> dict[str, Rule]:
    tables = [import_module(f"{__name__}.{subject}").RULES for subject in SUBJECTS.split()]
    return {name: rule for table in tables for listing, rule in table.items() for name in listing.split()}


def rule_for(program: str) -> Rule | None:
    """Also finds the members of a family, such as `mkfs.ext4` under `mkfs.*`, and `python3.12` under `python`."""
    rules = all_rules()
    if rule := rules.get(program):
        return rule
    family = re.fullmatch(r"([a-z]++[._-])(?!sh$|py$)[a-z0-9_-]++", program)
    if family and (rule := rules.get(family[1] + "*")):
        return rule
    versioned = re.fullmatch(r"(python|pypy|pip|php|php-fpm|ruby|perl|node|lua|gcc|clang)-?[0-9.]++", program)
    return rules.get(versioned[1]) if versioned else None

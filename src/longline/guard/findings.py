"""What a rule can conclude. The three plain findings take their name and reason from the program."""

from typing import NamedTuple

from longline.guard.verdict import Risk


class Finding(NamedTuple):
    risk: Risk
    rule: str = ""
    reason: str = ""
    advice: str = ""


def worst(*findings: Finding) -> Finding:
    return max(findings, key=lambda finding: finding.risk, default=READ)


def _catastrophe(rule: str, reason: str, advice: str = "") -> Finding:
    return Finding(Risk.CATASTROPHE, rule, reason, advice or "If this is really meant, a person must do it themselves.")


READ = Finding(Risk.READ)
UNKNOWN = Finding(Risk.UNKNOWN)
WRITE = Finding(Risk.WRITE)

NO_RULE = Finding(Risk.UNKNOWN, "unknown-program", "the guard has no rule for this program")
ODD_PATH = Finding(
    Risk.UNKNOWN, "unknown-program", "the program lies outside the system's directories", "Call it by its name alone."
)
COMPUTED_CODE = Finding(
    Risk.UNKNOWN, "computed-command", "what runs is only known at run time", "Spell the command out."
)
COMPUTED_OPTION = Finding(
    Risk.UNKNOWN,
    "computed-argument",
    "a glob or an expansion could turn into an option that writes",
    "Quote the expansion and start it with `./` or `/`, or put `--` before it.",
)
ENVIRONMENT = Finding(
    Risk.UNKNOWN, "environment", "it sets a variable that may change what programs do", "Leave the assignment out."
)
SHADOWING = Finding(Risk.UNKNOWN, "function", "it redefines a known program", "Give the function another name.")
UNPARSED = Finding(Risk.UNKNOWN, "syntax", "it can't be read as shell", "Check the quotes and brackets.")
REDIRECT = Finding(Risk.WRITE, "redirect", "it redirects output to a file", "Leave the redirection out.")
SOCKET = Finding(Risk.UNKNOWN, "redirect", "it sends data to a socket")
PIPED_SCRIPT = Finding(Risk.WRITE, "downloaded-script", "it runs a script straight from the network")

_NARROW = "Name the files or the subdirectory that you mean."
REMOVE_ROOT = _catastrophe("remove-root", "it removes the whole file system", _NARROW)
REMOVE_HOME = _catastrophe("remove-home", "it removes the home directory", _NARROW)
REMOVE_SYSTEM = _catastrophe("remove-system-directory", "it removes a directory that the system needs", _NARROW)
UNCHECKED_CD = _catastrophe(
    "unchecked-cd",
    "if the `cd` before it fails, it empties the home or a system directory",
    "Write `cd DIR && ...` or `cd DIR || exit`, or spell the path out.",
)
CRITICAL_FILE = _catastrophe(
    "critical-file",
    "it removes or empties a file that is needed to boot or to log in",
    "Edit the file with ssh_edit_file, which can be undone. Remove old kernels with the package manager.",
)
PERMISSIONS = _catastrophe("recursive-permissions", "it changes the owner or mode of a whole system tree", _NARROW)
BLOCK_DEVICE = _catastrophe("block-device", "it overwrites, formats or repartitions a device")
STORAGE = _catastrophe("destroy-storage", "it destroys a whole pool or volume group")
POWER = _catastrophe("power", "it shuts down, reboots or suspends the host", "Ask a person to do it.")
KERNEL = _catastrophe("kernel-trigger", "it can crash or reboot the host at once")
KILL_ALL = _catastrophe("kill-everything", "it kills init or every process", "Name the process that you mean.")
CRONTAB = _catastrophe(
    "crontab-remove", "it removes a whole crontab", "Drop one job with `crontab -l | grep -v JOB | crontab -`."
)
FIREWALL = _catastrophe(
    "firewall-flush",
    "it removes every firewall rule, which can expose the host or lock everyone out",
    "Delete single rules instead, as with `iptables -D CHAIN NUMBER`.",
)
FORK_BOMB = _catastrophe("fork-bomb", "the function starts copies of itself without end", "Use a loop.")
UNSET_VARIABLE = _catastrophe(
    "unset-variable",
    "with a variable in it unset or empty, ",
    'Write "${NAME:?}", which stops the command when NAME is empty, or spell the path out.',
)

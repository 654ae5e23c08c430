"""Version control."""

from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import Flags, Table, Verbs
from longline.guard.values import PLAIN

_LISTING = "--contains --no-contains --merged --no-merged --points-at --sort --format"
_HARMLESS_SETTINGS = ("color.", "safe.directory=", "core.quotepath=", "log.date=")


def _config(call: Call) -> Finding:
    options = Options(call.args, "-f --file --type --default")
    if options.may_have("--add --unset --unset-all --replace-all --remove-section --rename-section -e --edit"):
        return WRITE
    gets = options.has("--get --get-all --get-regexp --get-urlmatch -l --list") or options.operands[:1] in (
        ["get"],
        ["list"],
    )
    if not gets and (len(options.operands) != 1 or "." not in options.operands[0]):
        return WRITE
    return COMPUTED_OPTION if options.uncertain else READ


_GIT = Verbs(
    """status log show diff diff-tree diff-index diff-files blame annotate shortlog describe rev-parse rev-list ls-files
    ls-tree cat-file show-ref show-branch for-each-ref name-rev merge-base count-objects whatchanged cherry range-diff
    check-ignore check-attr verify-commit verify-tag var""",
    {
        "branch": Flags(
            write="-d -D -m -M -c -C -u -f --delete --move --copy --set-upstream* --unset-upstream --edit*",
            read="-l --list",
            operands=0,
            values=_LISTING,
        ),
        "tag": Flags(write="-d --delete -a -s -f -m", read="-l --list -n -v", operands=0, values=_LISTING),
        "config": _config,
        "remote": Verbs("show get-url"),
        "stash": Verbs("list show", bare=WRITE, values="-m --message"),
        "worktree submodule notes bisect sparse-checkout lfs": Verbs("list status summary show log ls-files"),
        "reflog": Verbs(verbs={"expire delete drop": Flags(WRITE)}, other=READ),
        "symbolic-ref": Flags(write="-d --delete", operands=1),
        "grep": Flags(unknown="-O --open-files-in-pager", values="-e"),
        "ls-remote": Flags(unknown="-u --upload-pack --exec"),
        "fsck": Flags(write="--lost-found"),
        "clean": Flags(WRITE, read="-n --dry-run", values="-e"),
        "apply": Flags(WRITE, write="--apply", read="--check --stat"),
        "archive": Flags(write="-o", unknown="--remote --exec"),
    },
    unknown="difftool",
    values="-C -c --git-dir --work-tree --namespace",
    write_flags="--output",
    unknown_flags="--ext-diff",
)


def _git(call: Call) -> Finding:
    finding = _GIT(call)
    leading = Options(call.args, _GIT.values, in_order=True)
    if call.args in (["rev-parse", "HEAD"], ["rev-parse", "--short", "HEAD"]):
        call.output = PLAIN
    # Settings can name programs to run: pagers, diff drivers, hooks, monitors.
    harmless = all(s.lower().startswith(_HARMLESS_SETTINGS) or s == "core.pager=cat" for s in leading.all("-c"))
    return UNKNOWN if finding is READ and (not harmless or leading.may_have("--exec-path --config-env")) else finding


RULES: Table = {
    "git": _git,
    "svn": Verbs("status st info log diff di list ls cat blame", unknown_flags="--diff-cmd --config-option"),
    "hg": Verbs("status st log diff summary id heads annotate", unknown_flags="--config"),
    "gh glab": Verbs("list view status diff checks", skip=1, bare=UNKNOWN),
    "etckeeper": Verbs("unclean"),
}

"""Carrying a directory and exported variables from one fresh shell to the next."""

from collections.abc import Mapping

from longline.shell.posix import evaluated
from longline.shell.quoting import one_line, quote, quote_path

Exports = Mapping[str, str | None]
"""How the environment differs from the login's. None stands for a variable that was unset."""

_CWD = "."

# Prints how its environment differs from the one that it printed earlier, which it is given as input. So the login's
# own variables never cross the terminal. The dot keeps a value's last spaces.
_DIFFERENCES = r"""
function line(name, value) {
  gsub(/%/, "%25", value); gsub(/\n/, "%0A", value); gsub(/\r/, "%0D", value);
  return mark ":" name " " value "."
}
NF { old[substr($1, length(mark) + 2)] = $0 }
END {
  for (name in ENVIRON)
    if (name ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && name !~ /^(_|_ll.*|PWD|SHLVL|SHELLOPTS|BASHOPTS)$/)
      if (old[name] != line(name, ENVIRON[name])) print line(name, ENVIRON[name]);
  for (name in old) if (name != "." && !(name in ENVIRON)) print mark ":" name;
  print line(".", ENVIRON["_ll_cwd"])
}""".replace("\n", " ")  # on one line, or the shell would count these in its messages about the command


def script(mark: str, command: str, cwd: str, exports: Exports) -> tuple[str, bytes]:
    """What runs `command` and then reports under `mark`, and what must lead its stdin.

    The variables travel on stdin, since every user of the host can read a command line.
    """
    restore = " && ".join(
        f"unset {name}" if value is None else f"export {name}={quote(value)}" for name, value in exports.items()
    )
    receive = 'IFS= read -r _ll || { echo "stdin did not reach the shell"; exit 1; }; eval "$_ll" || exit; unset _ll; '
    text = (
        f"_ll_awk=$(command -v awk) _ll_code={quote(_DIFFERENCES)}; {receive if restore else ''}"
        f'_ll_report() {{ _ll_cwd=$PWD "$_ll_awk" -v mark={mark} "$_ll_code"; }}; '
        f"_ll_old=$OLDPWD; cd {quote_path(cwd)} || exit; OLDPWD=$_ll_old; "
        "_ll_old=$(_ll_report </dev/null); exec 9>&1; "
        f"{{ {evaluated(command)}; }} 9>&-; "
        '{ _ll_exit=$?; set +eux; printf "%s\\n" "$_ll_old" | _ll_report >&9; exit $_ll_exit; } 2>/dev/null'
    )
    return text, f"{one_line(restore)}\n".encode(errors="surrogateescape") if restore else b""


def read(reports: Mapping[str, str]) -> tuple[str, Exports] | None:
    """The directory and what changed, or None if the shell ended before it had told all."""
    if _CWD not in reports:
        return None
    changes = {name: _value(text) if text else None for name, text in reports.items() if _is_name(name)}
    return _value(reports[_CWD]), changes


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _value(text: str) -> str:
    return text[:-1].replace("%0A", "\n").replace("%0D", "\r").replace("%25", "%")

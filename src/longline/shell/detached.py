"""The shell that keeps a detached run on its host, and what it answers. docs/commands.md describes the layout.

Each run's folder holds its own copy of the `control` script, so a later release needs to know only its verbs and
its answers. Every decision is a rename, which exactly one contender wins, and which works on a full disk.
"""

from dataclasses import dataclass
from math import ceil

from longline.shell.posix import stop_function
from longline.shell.quoting import quote

LAYOUT = 1
HEAD_BYTES = 16 << 20
TAIL_BYTES = 1 << 20
KEEP_DAYS = 7
STARTED = b"longline-detached\n"


@dataclass(frozen=True)
class Plan:
    command: str
    stdin: bytes = b""
    limit_s: float | None = None
    elevates: bool = False
    rollback: str | None = None
    window_s: float = 0
    """How long after the command's end the rollback waits to be disarmed."""


@dataclass(frozen=True)
class State:
    how: str = "running"
    """Or `exit-N`, `stopped`, `timeout` (those two perhaps with `-unsure`), `died`, `rebooted` or `missing`."""
    seconds: float = 0
    net: str = "none"
    """Of a rollback: `armed`, `disarmed`, `fired`, `undone-N`, or `lost` if what kept it has died."""
    lingers: bool = False

    @classmethod
    def parse(cls, text: str) -> "State":
        how, hundredths, net, lingers = text.split()
        return cls(how, int(hundredths) / 100, net, lingers == "1")

    def __str__(self) -> str:
        return f"{self.how} {round(self.seconds * 100)} {self.net} {self.lingers:d}"

    @property
    def code(self) -> int | None:
        return int(self.how.removeprefix("exit-")) if self.how.startswith("exit-") else None

    @property
    def ended(self) -> bool:
        return self.how != "running"

    @property
    def settled(self) -> bool:
        return self.ended and self.net not in ("armed", "fired")


def launch(run: str, plan: Plan) -> tuple[str, bytes]:
    """A command that starts the run, and its input. It prints STARTED, unless the run will never start."""
    limit, window = (ceil(seconds * 100) for seconds in (min(plan.limit_s or 0, 1e9), plan.window_s))
    settings = f"ll_limit={limit} ll_window={window} ll_sudo={plan.elevates:d}\n"
    control = (settings + _CONTROL).encode()
    sizes = f"ll_run={quote(run)} ll_control={len(control)} ll_size={len(control) + len(plan.stdin)}"
    texts = " ".join(quote(text) for text in (plan.command, plan.rollback or ""))
    shell = '"${BASH:-${ZSH_NAME:-${KSH_VERSION:+ksh}}}"'
    return f"exec sh -c {quote(sizes + _BASES + _LAUNCH)} sh {shell} {texts}", control + plan.stdin


def control(run: str, verb: str) -> str:
    """A script that gives the run's own script a verb: `follow OFFSET`, `stop`, `disarm` or `remove`."""
    return f"""ll_run={quote(run)}{_BASES}
for ll_base; do
  ! ours "$ll_base" || [ ! -f "$ll_base/$ll_run/control" ] || exec sh "$ll_base/$ll_run/control" {verb}
done
echo state {State("missing")}"""


# sudo may keep the caller's HOME, in which root must trust nothing.
_BASES = r"""
ll_shell=$1 ll_command=$2 ll_rollback=$3 ll_uid=$(id -u)
ours() { [ -d "$1" ] && [ ! -h "$1" ] && [ -O "$1" ]; }
set -- "/var/tmp/longline-runs-$ll_uid" "/tmp/longline-runs-$ll_uid"
[ ! -O "$HOME" ] || set -- "$HOME/.longline-runs" "$@"
"""

_LAUNCH = rf"""
ll_umask=$(umask); umask 077; ll=
for ll_base; do
  mkdir "$ll_base" 2>/dev/null
  if ours "$ll_base" && chmod 700 "$ll_base" && mkdir "$ll_base/$ll_run"; then ll=$ll_base/$ll_run; break; fi
done
[ -n "$ll" ] || {{ echo "no private folder could be made as any of: $*" >&2; exit 1; }}
fail() {{ echo "$1" >&2; rm -rf "$ll"; exit 1; }}
cat >"$ll/input" && [ $(wc -c <"$ll/input") -eq $ll_size ] ||
  fail "its input did not arrive whole: the disk may be full, or a command_template may not pass stdin on"
tail -c +$((ll_control + 1)) "$ll/input" >"$ll/stdin" && printf '%s\n' "$ll_command" >"$ll/command" &&
  {{ [ -z "$ll_rollback" ] || {{ printf '%s\n' "$ll_rollback" >"$ll/rollback" && true >"$ll/armed"; }}; }} &&
  true >"$ll/out.0" && true >"$ll/starting" && head -c $ll_control "$ll/input" >"$ll/draft" &&
  mv "$ll/draft" "$ll/control" && rm "$ll/input" || fail "its files could not be written"
uname -n >"$ll/machine"
trap '' HUP
$(command -v setsid) sh "$ll/control" supervise "${{ll_shell:-sh}}" $ll_umask </dev/null >/dev/null 2>&1 &
ll_tries=0
while [ -e "$ll/starting" ]; do
  sleep 0.01 2>/dev/null && ll_tries=$((ll_tries + 1)) || {{ sleep 1; ll_tries=$((ll_tries + 100)); }}
  [ $ll_tries -lt 1500 ] || ! mv "$ll/starting" "$ll/abandoned" || fail "its supervisor did not start"
done
echo {STARTED.decode().strip()}
find "$ll_base" -name 'run-*' -prune -mtime +{KEEP_DAYS - 1} 2>/dev/null | while read -r old; do
  if [ -f "$old/control" ]; then sh "$old/control" sweep </dev/null; else rm -rf "$old"; fi
done >/dev/null 2>&1 &
"""

_CONTROL = (
    f"ll_layout={LAYOUT} ll_head={HEAD_BYTES} ll_tail={TAIL_BYTES}\n"
    + stop_function("stop_tree")
    + r"""
ll=${0%/*}
nap() { sleep 0.1 2>/dev/null || sleep 1; }
clock() { # in hundredths of a second, and proof against a change of the date where the host allows
  if { read -r ll_now _ </proc/uptime; } 2>/dev/null; then ll_now=${ll_now%.*}${ll_now#*.}
  else ll_now=$(date +%s)00; fi
}
boot() { ll_boot=unknown; { read -r ll_boot </proc/sys/kernel/random/boot_id; } 2>/dev/null; }
identify() { # a pid names the same process only with the same start, in the same boot
  ll_born= ll_session=0
  if [ ! -r /proc/self/stat ]; then ll_born=$(LC_ALL=C TZ=UTC ps -o lstart= -p "$1" | tr -d ' ')
  elif { read -r ll_stat <"/proc/$1/stat"; } 2>/dev/null; then
    set -- ${ll_stat##*) }; ll_session=$4; [ "$1" = Z ] || ll_born=${20}
  fi
}
sign() { identify $$; boot; clock; echo "$$ ${ll_born:-unknown} $ll_boot $ll_session $ll_now" >"$ll/$1"; }
lives() {
  pid= booted= session= began=
  { read -r pid born booted session began <"$ll/$1"; } 2>/dev/null || return
  boot; [ "$booted" = "$ll_boot" ] || return
  if [ "$born" = unknown ]; then [ "$1" = supervisor ] && kill -0 "$pid" 2>/dev/null
  else identify "$pid"; [ "$born" = "$ll_born" ]; fi
}
conclude() { lives supervisor; clock; mv "$ll/$1" "$ll/end.$2.$((ll_now - began))" 2>/dev/null; }
ended() { set -- "$ll"/end.*; [ -e "$1" ] && end=${1##*/end.} && how=${end%.*} took=${end#*.}; }

enter() { # becomes the command
  [ "$1" != command ] || { sign leader && rm "$ll/starting" || exit; exec <"$ll/stdin" 2>&1; rm "$ll/stdin"; }
  umask "$3"; export LONGLINE_RUN="${ll##*/}.$1"
  case $2 in zsh) exec zsh -f "$ll/$1" ;; *) exec "$2" "$ll/$1" ;; esac
}
keep() { # dd passes on each read at once, so an unfinished line shows
  start=0 size=0 room=$ll_head last=0
  while dd bs=32768 count=32 >>"$ll/out.$start" || { cat >/dev/null; true >"$ll/full"; false; }; do
    was=$size size=$(($(wc -c <"$ll/out.$start")))
    [ $size -gt $was ] || break
    [ $size -ge $room ] || continue
    [ $last = 0 ] || rm -f "$ll/out.$last"
    last=$start start=$((start + size)) size=0 room=$ll_tail
  done
  true >"$ll/drained"
}
supervise() {
  sign supervisor && true >"$ll/running" || exit
  { $(command -v setsid) sh "$0" enter command "$@"; conclude running "exit-$?"; } | keep &
  ll_deadline=$((ll_now + ll_limit))
  while [ -e "$ll/armed" ] || [ $ll_limit != 0 ]; do
    ended && break
    [ -d "$ll" ] || exit
    clock
    if [ $ll_limit != 0 ] && [ $ll_now -ge $ll_deadline ]; then halt timeout; nap
    elif [ -e "$ll/stopping" ]; then halt stopped; nap
    elif [ -e "$ll/armed" ] || [ $((ll_deadline - ll_now)) -lt 150 ]; then nap
    else sleep 1; fi
  done
  clock; ll_deadline=$((ll_now + ll_window))
  while [ -e "$ll/armed" ] && [ "$how" = exit-0 ] && [ ! -e "$ll/hurry" ] && [ $ll_now -lt $ll_deadline ]; do
    nap; clock
  done
  if [ ! -e "$ll/starting" ] && mv "$ll/armed" "$ll/fired"; then
    ll_log=$ll/rollback.out; true >"$ll_log" || ll_log=/dev/null
    $(command -v setsid) sh "$0" enter rollback "$@" >>"$ll_log" 2>&1
    mv "$ll/fired" "$ll/undone-$?"
  fi
  wait; rm -f "$ll/command" "$ll/rollback"
}

kill_all() { # orphans are known by their session and their environment together
  root=none; ! lives leader || root=$pid
  set --
  for file in $(grep -l "LONGLINE_RUN=${ll##*/}.command" /proc/[0-9]*/environ 2>/dev/null); do
    file=${file#/proc/}; identify "${file%/*}"
    [ "$ll_session" != "$session" ] || set -- "$@" "${file%/*}"
  done
  [ "$root$*" != none ] && stop_tree "$@" || { [ "$root$*" = none ] && [ "$born" != unknown ]; }
}
kill_run() { { [ $ll_sudo = 1 ] && sudo -n sh "$0" kill_all || kill_all; } >/dev/null 2>&1; }
halt() {
  mv "$ll/running" "$ll/$1-asked" 2>/dev/null && true >"$ll/stopping"
  for why in timeout stopped; do
    [ -e "$ll/$why-asked" ] || continue
    if kill_run; then conclude "$why-asked" $why; else conclude "$why-asked" $why-unsure; fi
  done
}
look() {
  kept=1; lives leader; busy=$?; lives supervisor || kept=
  clock; lingers=0 net=none
  if ended; then [ -e "$ll/drained" ] || [ -z "$kept" ] || lingers=1
  elif [ -n "$kept" ] || [ $busy = 0 ] || [ -e "$ll/starting" -a -z "$booted" ]; then
    how=running took=$((ll_now - ${began:-ll_now}))
  elif [ "$booted" = "$ll_boot" ]; then how=died took=0
  else how=rebooted took=0; fi
  for file in armed disarmed fired; do [ ! -e "$ll/$file" ] || { net=$file; break; }; done
  for file in "$ll"/undone-*; do [ ! -e "$file" ] || net=${file##*/}; done
  case $net in armed | fired) [ -n "$kept" ] || [ -z "$booted" ] || net=lost ;; esac
}
tell() { echo "state $how $took $net $lingers"; }
send() { # a part is opened first, so that it can't be rotated away while it is read
  set -- "$ll"/out.*; skipped=
  [ $# = 1 ] && set -- 0 || set -- $(for file; do echo "${file##*.}"; done | sort -n)
  for start; do
    { size=$(wc -c <"$ll/out.$start") && size=$((start + size)) && if [ $size -gt $at ]; then
        [ $at -ge $start ] || at=$start skipped=1
        echo "data $at $((size - at))"
        tail -c +$((at - start + 1)) | head -c $((size - at)); at=$size
      fi; } 2>/dev/null <"$ll/out.$start"
  done 2>/dev/null
}
stream() {
  at=$1 ticks=0 grace=5 told=
  while [ $ticks -lt 3000 ] && [ -d "$ll" ]; do
    look
    if [ $lingers = 1 ] && [ $grace -gt 0 ]; then grace=$((grace - 1)); nap; continue; fi
    send
    case $how.$net in running.* | *.armed | *.fired) ;; *)
      [ ! -e "$ll/full" ] || echo full
      [ ! -s "$ll/rollback.out" ] || {
        tail -c 65536 "$ll/rollback.out" >"$ll/sent.$$"
        echo "undo $(($(wc -c <"$ll/sent.$$")))"; cat "$ll/sent.$$"; rm "$ll/sent.$$"
      }
      tell; return ;;
    esac
    [ "$told" = "$how$net$at" ] && [ $((ticks % 10)) != 0 ] || tell
    told=$how$net$at ticks=$((ticks + 1))
    if [ -n "$skipped" ]; then sleep 1; else nap; fi
  done
  echo again
}
follow() { stream "$1" & read -r _; kill $! 2>/dev/null; }
stop() {
  trap '' HUP PIPE; look
  if [ $how = running ]; then halt stopped; elif [ $lingers$net = 1none ]; then kill_run; fi
  true >"$ll/hurry"; look; tell
}
disarm() { look; [ $how.$net != exit-0.armed ] || mv "$ll/armed" "$ll/disarmed" 2>/dev/null; look; tell; }
remove() { look; case $how.$net.$lingers in running.* | *.armed.* | *.fired.* | *.1) ;; *) rm -rf "$ll" ;; esac; tell; }
sweep() { [ "$(uname -n)" != "$(cat "$ll/machine")" ] || remove; } # a shared home holds other machines' live runs
"$@"
"""
)

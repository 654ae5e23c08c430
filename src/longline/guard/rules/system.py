"""Power, services, processes, accounts, scheduled jobs and kernel settings."""

import re

from longline.guard import findings, paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, POWER, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options, names
from longline.guard.rules.kinds import OPAQUE, READS, WRITES, Always, Flags, Only, Table, Verbs
from longline.guard.values import UNSET, is_literal, likely

_POWER_VERBS = "reboot poweroff halt kexec soft-reboot suspend hibernate hybrid-sleep suspend-then-hibernate"
_POWER_TARGETS = _POWER_VERBS + " shutdown rescue emergency ctrl-alt-del runlevel0 runlevel1 runlevel6 sleep"


def _shutdown(call: Call) -> Finding:
    options = Options(call.args)
    if options.has("--show"):
        return READ
    return WRITE if options.has("-w --wtmp-only -k") or (options.has("-c") and call.program == "shutdown") else POWER


def _init(call: Call) -> Finding:
    return POWER if names("0 1 6 s S single").intersection(map(likely, call.args)) else WRITE


def _start_unit(call: Call) -> Finding:
    units = (re.fullmatch(r"systemd-([\w-]+)(?:\.service)?|([\w-]+)\.target", likely(arg)) for arg in call.args)
    return POWER if any(unit and (unit[1] or unit[2]) in names(_POWER_TARGETS) for unit in units) else WRITE


def _isolate(call: Call) -> Finding:
    return POWER if names(_POWER_TARGETS).intersection(call.args) else _start_unit(call)


def _systemctl_power(call: Call) -> Finding:
    return WRITE if "--when=cancel" in call.args or "--dry-run" in call.args else POWER


def _kill(call: Call) -> Finding:
    args = call.args
    if args[:1] in (["-l"], ["-L"], ["--list"], ["--table"]):
        return READ
    signal = "TERM"
    if args[:1] in (["-s"], ["-n"], ["--signal"]):
        signal, args = "".join(args[1:2]), args[2:]
    elif len(args) > 1 and args[0].startswith("-") and args[0] != "--":
        signal, args = args[0][1:], args[1:]
    if signal == "0":
        return READ if not any(arg.startswith("-") or not arg for arg in args) else UNKNOWN
    fatal = signal.upper().removeprefix("SIG") in ("9", "KILL", "15", "TERM", "2", "INT")
    return findings.KILL_ALL if "-1" in args or (fatal and "1" in args) else WRITE


def _pkill(call: Call) -> Finding:
    args = [arg for arg in call.args if not re.fullmatch(r"-(SIG)?(9|15|KILL|TERM)|-f", arg)]
    if args == [UNSET] and call.program == "pkill":  # An empty pattern matches every process.
        return paths.blame_variable(findings.KILL_ALL, UNSET)
    if args in (["."], [".*"], [""], ["-u", "root"], ["-u", "0"], ["-U", "root"]):
        return findings.KILL_ALL
    return (
        READ
        if call.args[:1] == ["-0"] and call.program == "pkill" and Options(call.args[1:], "-u").only("-f -x")
        else WRITE
    )


def _crontab(call: Call) -> Finding:
    options = Options(call.args, "-u")
    if (
        options.has("-r")
        or options.operands == ["/dev/null"]
        or (options.operands == ["-"] and call.stdin in ("", "\n"))
    ):
        return findings.CRONTAB
    if options.has("-l -T") and options.only("-l -T"):
        return READ
    return COMPUTED_OPTION if options.has("-l") and options.uncertain else WRITE


def _sysctl(call: Call) -> Finding:
    options = Options(call.args, "-r --pattern")
    if options.may_have("-w --write -p -f --load --system") or any("=" in arg for arg in options.operands):
        return WRITE
    return READ if all(map(is_literal, call.args)) else COMPUTED_OPTION


def _userdel(call: Call) -> Finding:
    return findings.CRITICAL_FILE if Options(call.args).operands == ["root"] else WRITE


_GETTER = Flags(operands=0)  # prints a setting, or sets it when given a value
_SERVICE = Verbs("status configtest", skip=1, write_flags="--full-restart")

RULES: Table = {
    "shutdown reboot halt poweroff fastboot fasthalt pm-suspend pm-hibernate zzz": _shutdown,
    "init telinit": _init,
    "kexec": lambda call: WRITE if Options(call.args).has("-l --load -u --unload -p --load-panic") else POWER,
    "killall5": Always(findings.KILL_ALL),
    "systemctl": Verbs(
        "status show cat list-* is-* get-default show-environment check whoami",
        {
            _POWER_VERBS + " rescue emergency": _systemctl_power,
            "start restart": _start_unit,
            "isolate": _isolate,
            "log-level log-target": _GETTER,
        },
        values="""-t --type -p --property -P --state -H --host -M --machine -n --lines -o --output -s --signal --root
        --job-mode --message --when --kill-whom""",
    ),
    "loginctl": Verbs("list-* show-* session-status user-status seat-status", {_POWER_VERBS: Always(POWER)}),
    "service rc-service invoke-rc.d": _SERVICE,
    "journalctl": Flags(
        write="""--vacuum* --rotate --flush --sync --relinquish-var --smart-relinquish-var --setup-keys --update-catalog
        --cursor-file""",
        values="-u --unit -p --priority -n -o --output -t -g --grep -S --since -U --until -c --cursor -D --file",
    ),
    "hostnamectl": Verbs("status", {"hostname icon-name chassis deployment location": _GETTER}),
    "timedatectl localectl": Verbs("status show* list-* timesync-status", values="-p --property"),
    "machinectl portablectl homectl userdbctl": Verbs("list* status show* image-status inspect user group"),
    "coredumpctl": Verbs("list info", write_flags="-o --output"),
    "bootctl": Verbs("status list is-installed"),
    "busctl": Verbs("list status tree introspect get-property", other=UNKNOWN),
    "systemd-analyze": Verbs(
        "time blame critical-chain plot dot dump verify security calendar timespan timestamp cat-config unit-*",
        other=UNKNOWN,
    ),
    "udevadm": Verbs("info monitor", write_flags="-c --cleanup-db"),
    "rc-status": READS,
    "rc-update": Verbs("show"),
    "chkconfig": Flags(WRITE, read="--list", bare=READ),
    "initctl sv s6-svc rcctl": Verbs("status list ls get check"),
    "launchctl": Verbs("list print* blame dumpstate getenv", {"reboot": Always(POWER)}),
    "sysrc": lambda call: WRITE if any("=" in arg or arg in ("-x", "-X") for arg in call.args) else UNKNOWN,
    "supervisorctl": Verbs("status pid avail tail maintail", bare=UNKNOWN, values="-c -s -u -p"),
    "pm2": Verbs("list ls l status ps jlist prettylist show describe info logs env pid monit"),
    "monit": Verbs("status summary report procmatch", bare=UNKNOWN),
    "kill": _kill,
    "pkill killall": _pkill,
    "fuser": Flags(write="-k --kill"),
    "crontab": _crontab,
    "anacron run-parts": Flags(WRITE, read="--test --list -T"),
    "logrotate": Flags(WRITE, read="-d --debug", values="-s --state"),
    "passwd": Flags(WRITE, write="-d -e -l -u -n -x -w -i", read="-S --status"),
    "chage": Flags(WRITE, read="-l --list"),
    "userdel deluser": _userdel,
    "visudo": Flags(WRITE, read="-c --check", values="-f --file"),
    "pwck grpck": Flags(WRITE, read="-r --read-only"),
    "faillock faillog pam_tally2": Flags(write="-r --reset -m -l", values="-u --user"),
    "lastlog": Flags(write="-C --clear -S --set", values="-u -t -b"),
    "pw": Verbs("usershow groupshow usernext groupnext"),
    "dscl": lambda call: READ if call.args[1:2] in (["-read"], ["-list"], ["read"], ["list"]) else WRITE,
    "sysctl": _sysctl,
    "hostname domainname": Flags(write="-F --file -b --boot", operands=0),
    "ntpdate": Flags(WRITE, read="-q"),
    "hwclock": Flags(write="-w --systohc -s --hctosys --set --adjust -a --systz --setepoch --param-set"),
    "dmesg": Flags(write="-c -C -D -E -n --clear --read-clear --console*", values="-l --level -f"),
    "modprobe": Flags(WRITE, read="-n --dry-run -c --showconfig --show-depends -D"),
    "ldconfig": Flags(WRITE, read="-p --print-cache"),
    "dkms": Verbs("status"),
    "update-alternatives alternatives": Flags(WRITE, read="--display --list --query --get-selections"),
    "grubby": Flags(WRITE, write="--update-kernel --set-default", read="--info --default-kernel --default-index"),
    "grub-mkconfig grub2-mkconfig": Flags(UNKNOWN, write="-o --output"),
    "efibootmgr": Only(", -v, --verbose", WRITE),
    "mokutil": Only("--sb-state, --list-enrolled, -l", WRITE),
    "dmidecode": Flags(write="--dump-bin"),
    "lshw": Flags(write="-dump", whole=True),
    "sensors": Flags(write="-s --set"),
    "sar sadf": Flags(write="-o", values="-f -s -e -n"),
    "atop": Flags(write="-w"),
    "dstat": Flags(write="--output"),
    "tuned-adm": Verbs("active list recommend verify profile_info"),
    "cpupower": Verbs("frequency-info idle-info info", values="-c"),
    "nvidia-smi": Flags(
        write="""-pm -e -p -c -r -ac -rac -pl -lgc -rgc -lmc -rmc -mig -am -caa -f -dm -gom --gpu-reset --persistence*
        --power-limit --compute-mode --filename --ecc-config --lock* --reset* --applications-clocks""",
        operands=0,
        values="-i -d -l --id --query-gpu --format",
        whole=True,
    ),
    "ipmitool": Verbs(
        verbs={
            "power": Verbs("status", {"off cycle reset soft": Always(POWER)}),
            "chassis": Verbs("status", {"power": Verbs("status", {"off cycle reset soft": Always(POWER)})}),
            "sel sdr sensor fru lan mc user": Verbs("list elist info print get type"),
        },
        values="-I -H -U -P -p -L -f",
    ),
    "semanage": Flags(WRITE, write="-a -d -m -D", read="-l --list"),
    "semodule": Flags(WRITE, write="-i -r -e -d -B", read="-l --list-modules"),
    "ausearch": Flags(write="--checkpoint", whole=True),
    "auditctl": Only("-l, -s", WRITE),
    "authselect": Verbs("current list check show"),
    "chronyc": Verbs("tracking sources sourcestats activity ntpdata clients serverstats authdata", unknown_flags="-m"),
    "ntpq": Only("-p, -pn, -np, -p -n, -c rv, -c peers"),
    "ntpstat quota repquota": READS,
    "cloud-init": Verbs("status query analyze"),
    "defaults": Verbs("read read-type domains find"),
    "pmset": Flags(WRITE, read="-g"),
    "softwareupdate": Flags(WRITE, read="-l --list --history"),
    "pv": Flags(unknown="-o --output -P -R -U"),
    "perf bpftrace gdb": OPAQUE,
    "setserial rtcwake": WRITES,
}

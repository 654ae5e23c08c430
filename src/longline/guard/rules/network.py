"""Firewalls, interfaces, and clients that talk to the network."""

import re

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, FIREWALL, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options, names
from longline.guard.rules.kinds import READS, WRITES, Always, Flags, Only, Table, Verbs
from longline.guard.values import DOWNLOAD, is_literal, likely

_BUILT_IN_CHAINS = names("INPUT OUTPUT FORWARD PREROUTING POSTROUTING")


def _iptables(call: Call) -> Finding:
    options = Options(call.args, "-t --table -j -p -s -d -m -i -o -A -I -D --comment --log-prefix")
    if options.may_have("-F --flush"):
        chains = [chain for chain in map(likely, options.operands) if chain and not chain.isdigit()]
        return FIREWALL if not chains or _BUILT_IN_CHAINS.intersection(chains) else WRITE
    changes = "-A -I -D -R -Z -N -X -P -E --append --insert --delete --replace --zero --new-chain --delete-chain"
    if options.may_have(changes + " --policy --rename-chain"):
        return WRITE
    if options.uncertain or options.may_have("--modprobe"):
        return COMPUTED_OPTION
    return READ if options.has("-L -S -C -V --list --list-rules --check") else WRITE


def _nft(call: Call) -> Finding:
    options = Options(call.args, "-f --file -I")
    if options.has("-c --check"):
        return READ
    script = " ".join(options.operands)
    fed = options.last("-f --file") in ("-", "/dev/stdin")
    statements = [
        words for line in re.split(r"[;\n]", call.read_stdin() or "" if fed else script) if (words := line.split())
    ]
    # A script that flushes and then loads new rules is the usual way to replace them.
    if statements and re.match(r"flush (ruleset|table (\w+ )?filter$)", " ".join(statements[-1])):
        return FIREWALL
    if options.has("-f --file -i") or not is_literal(script):
        return WRITE if options.has("-f --file") else UNKNOWN
    return READ if all(words[0] in ("list", "get", "describe", "monitor") for words in statements) else WRITE


def _firewalld(call: Call) -> Finding:
    given = Options(call.args).given
    looks = r"--(list-|get-|query-|info-).*|--(state|zone|permanent|direct|policy|check-config|version)|-q"
    if not all(re.fullmatch(looks, name) for name in given):
        return WRITE
    return COMPUTED_OPTION if Options(call.args).uncertain else READ


def _pfctl(call: Call) -> Finding:
    options = Options(call.args, "-F -s -f -t -T -a")
    if not options.has("-f") and any(what[:1] in ("a", "r") for what in options.all("-F")):
        return FIREWALL
    return READ if options.has("-n") or options.given.keys() <= {"-s", "-v", "-a"} else WRITE


def _ip(call: Call) -> Finding:
    options = Options(call.args, "-n -netns -f -family -b -batch", in_order=True, whole=True)
    words = options.operands
    if words[:2] == ["netns", "exec"] and words[3:]:
        namespace = call.state.copy()
        namespace.spared = FIREWALL.rule
        call.run(words[3:], namespace, wrapped=True)
        return READ
    if (
        any(name.lstrip("-") in ("b", "ba", "bat", "batc", "batch") for name in options.given)
        or options.uncertain
        or not all(map(is_literal, words[:2]))
    ):
        return UNKNOWN
    if words[:1] in (["xfrm"], ["x"]):
        words = words[1:]
    looks = names("show sh sho list ls lst l get g help identify pids")
    shows = words[1:2] == ["s"] and not "link".startswith(words[0])  # `ip link s` means set
    return READ if len(words) < 2 or words[1] in looks or shows or words[0] == "monitor" else WRITE


_CURL_VALUES = """-o --output -H --header -X --request -w --write-out -u --user -A --user-agent -e --referer -m
    --max-time -d --data --data-raw --data-binary --data-urlencode --json -F --form -T --upload-file -b --cookie -c
    --cookie-jar -D --dump-header -K --config -x --proxy -r --range -E --cert --key --cacert --capath --resolve
    --connect-to --url --connect-timeout --retry --retry-delay --retry-max-time --max-redirs --unix-socket --interface
    --noproxy --limit-rate --stderr --trace --trace-ascii -Q --quote"""
_CURL_SWITCHES = """-s -S -f -L -k -v -i -I -G -g -N -n -4 -6 -0 -q -V -# --silent --show-error --fail --fail-with-body
    --location --insecure --verbose --include --head --get --compressed --http1.0 --http1.1 --http2 --http3 --tlsv1.2
    --tlsv1.3 --no-buffer --no-progress-meter --globoff --ipv4 --ipv6 --netrc --retry-connrefused --retry-all-errors
    --path-as-is --digest --basic"""
_CURL_SENDS = "-d --data --data-raw --data-binary --data-urlencode --json"


def _curl(call: Call) -> Finding:
    options = Options(call.args, _CURL_VALUES)
    call.output = DOWNLOAD
    targets = options.all("-o --output -c --cookie-jar -D --dump-header --stderr --trace --trace-ascii")
    found = [paths.overwriting(target, call.state.cwd) for target in targets if target != "-"]
    methods = options.all("-X --request")
    if (
        options.may_have("-O --remote-name* -F --form* -T --upload-file -Q --quote")
        or (options.has(_CURL_SENDS) and not options.has("-G --get") and methods != ["GET"])
        or any(method.upper() not in ("GET", "HEAD", "OPTIONS") for method in methods)
    ):
        found.append(WRITE)
    for form in options.all("-w --write-out"):
        found += [paths.overwriting(path, call.state.cwd) for path in re.findall(r"%output\{>*+([^{}]*+)\}", form)]
    odd_scheme = any(re.match(r"(?i)(?!https?:|file:|ftps?:)[a-z]++://", url) for url in options.operands)
    odd_format = any("%output" in form or form.startswith("@") for form in options.all("-w --write-out"))
    if odd_scheme or odd_format or options.has("-K --config") or not options.only(_CURL_SWITCHES):
        found.append(COMPUTED_OPTION if options.uncertain else UNKNOWN)
    return worst(*found)


def _wget(call: Call) -> Finding:
    options = Options(call.args, "-O --output-document -T --timeout -t --tries -U --user-agent --header")
    call.output = DOWNLOAD
    target = options.last("-O --output-document")
    saves = READ if target == "-" or options.has("--spider") else paths.overwriting(target or "file", call.state.cwd)
    if options.may_have("--post* --method --body* -o -a --output-file --append-output -b --save-cookies"):
        return worst(saves, WRITE)
    switches = "-q -S -v -n -4 -6 --quiet --spider --server-response --no-check-certificate --no-verbose"
    return worst(saves, READ if options.only(switches) else UNKNOWN)


def _ifconfig(call: Call) -> Finding:
    options = Options(call.args, in_order=True)
    return WRITE if len(options.operands) > 1 else COMPUTED_OPTION if options.uncertain else READ


def _netcat(call: Call) -> Finding:
    options = Options(call.args, "-w -p -s")
    return READ if options.has("-z") and options.only("-z -v -n -u -4 -6") else UNKNOWN


def _nmap(call: Call) -> Finding:
    options = Options(call.args, "-p -oN -oX -oG -oS -oA", whole=True)
    if options.has("-oA") or any(path != "-" and not paths.is_sink(path) for path in options.all("-oN -oX -oG -oS")):
        return WRITE
    return READ if options.only("-sT -sn -Pn -n -F -v --open") else UNKNOWN


_NMCLI = Verbs("show list status s sh permissions monitor connectivity", {"wifi": Verbs("list")})

RULES: Table = {
    "iptables ip6tables iptables-legacy iptables-nft ip6tables-legacy ip6tables-nft ebtables arptables": _iptables,
    "iptables-save ip6tables-save": Flags(write="-f --file", unknown="-M --modprobe"),
    "iptables-restore ip6tables-restore": Flags(WRITE, read="-t --test"),
    "nft": _nft,
    "ufw": Verbs("status show", {"reset": Always(FIREWALL), "app": Verbs("list info")}),
    "firewall-cmd": _firewalld,
    "pfctl": _pfctl,
    "ipfw": Verbs("list show", {"flush": Always(FIREWALL)}),
    "ipset": Verbs("list save test", write_flags="-F -X -A -D -N -R -E -W -f -file", whole=True),
    "ipvsadm": Flags(WRITE, write="-Z --zero", read="-L -l --list -S --save", bare=READ),
    "conntrack": Flags(WRITE, write="-z --zero", read="-L -C -S -G -E --dump --count --stats"),
    "fail2ban-client": Verbs("status get ping banned"),
    "netfilter-persistent": Verbs(verbs={"flush": Always(FIREWALL)}),
    "ip": _ip,
    "tc bridge devlink": Verbs("show list ls sh", skip=1, unknown_flags="-b -batch", whole=True),
    "ifconfig iwconfig": _ifconfig,
    "route": Verbs("get show print"),
    "arp": Flags(write="-d -s -f --delete --set --file"),
    "arping": Flags(write="-U -A", values="-I -c -w -s"),
    "brctl": Verbs("show*"),
    "ss": Flags(write="-K --kill -D --diag", values="-f -A"),
    "ethtool": lambda call: (
        READ if Options(call.args).only("-i -S -k -g -a -c -l -m -T -P -x -n --driver --statistics") else WRITE
    ),
    "nmcli": Verbs(
        verbs={"device dev d connection con conn c general g networking n radio r": _NMCLI},
        values="-f --fields -g --get-values -m --mode -c --colors",
    ),
    "iw": Only("dev, list, reg get"),
    "networkctl": Verbs("list status lldp label cat"),
    "resolvectl": Verbs("status query statistics service", {"dns domain": Flags(operands=1)}),
    "systemd-resolve": Only("--status, --statistics", WRITE),
    "netplan": Verbs("get status info"),
    "wg": Verbs("show showconf genkey genpsk pubkey"),
    "tailscale": Verbs("status ip netcheck ping whois"),
    "ipsec": Verbs("status statusall list*"),
    "ovs-vsctl": Only("show, list-br", WRITE),
    "vnstat": Only(", -d, -m, -h, -t, -y"),
    "curl": _curl,
    "wget": _wget,
    "nc ncat netcat": _netcat,
    "tcpdump": Flags(write="-w", unknown="-z", values="-i -c -s -r"),
    "tshark dumpcap": Flags(UNKNOWN, write="-w", values="-i -c -s -r -f -Y"),
    "nmap": _nmap,
    "nsupdate": WRITES,
    "snmpget snmpwalk": READS,
    "ldapadd ldapmodify ldapdelete ldappasswd snmpset": WRITES,
}

"""Servers' control programs and configuration checks, and tools for keys and certificates."""

from longline.guard import paths
from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import OPAQUE, READS, Flags, Only, Table, Verbs, is_listed
from longline.guard.rules.removal import refill


def _apache(call: Call) -> Finding:
    options = Options(call.args, "-f -D -d -k")
    if options.has("-k") or not set(options.operands) <= {"configtest", "status", "fullstatus"}:
        return WRITE
    if options.uncertain:
        return COMPUTED_OPTION
    return READ if options.operands or options.has("-t -S -M -v -V -l -L") else WRITE


def _openssl(call: Call) -> Finding:
    options = Options(call.args[1:], "-in -connect -servername -CAfile -out", whole=True)
    saves = "-keyout -CAcreateserial -CAserial -sess_out -keylogfile -msgfile -writerand"
    if options.has(saves) or any(target not in ("/dev/null", "-") for target in options.all("-out")):
        return WRITE
    looks = """x509 s_client verify version rsa ec pkey req crl dgst md5 sha* ciphers rand base64 asn1parse list pkcs7
        pkcs12 passwd"""
    if options.uncertain or options.has("-engine -provider -config -new -newkey -CA"):
        return UNKNOWN
    if any(name.startswith("--") for name in options.given):
        return UNKNOWN
    return READ if call.args and is_listed(call.args[0], looks) else UNKNOWN


def _postconf(call: Call) -> Finding:
    return WRITE if any("=" in arg for arg in call.args) else Flags(write="-e -X -#")(call)


def _ssh_keygen(call: Call) -> Finding:
    if call.args == ["-A"]:
        refill(call, paths.HOST_KEYS)
    return Flags(WRITE, write="-R -p -c -H -A -s -k", read="-l -F -y -L -B -e", values="-f -E -t -C -N -b -P")(call)


def _reconfigure(call: Call) -> Finding:
    if "openssh-server" in call.args:
        refill(call, paths.HOST_KEYS)
    return WRITE


RULES: Table = {
    "nginx openresty": Flags(WRITE, write="-s", read="-t -T -v -V", values="-c -p -g -e"),
    "apachectl apache2ctl httpd apache2": _apache,
    "haproxy": Flags(WRITE, read="-c -v -vv", values="-f", whole=True),
    "caddy": Verbs("validate adapt list-modules environ build-info", {"fmt": Flags(write="-w --overwrite")}),
    "sshd": Flags(WRITE, write="-E", read="-t -T -G -V", values="-f -C -o -p"),
    "php-fpm": Flags(WRITE, read="-t --test -v -i -m"),
    "named-checkconf unbound-checkconf testparm doveconf a2query": READS,
    "named-checkzone": Flags(write="-o"),
    "rndc unbound-control": Verbs("status zonestatus stats_noreset"),
    "redis-server mysqld mariadbd postgres mongod dockerd containerd memcached": OPAQUE,
    "dnsmasq": Only("--test, -v", WRITE),
    "rsyslogd": Only("-N1, -N 1, -v", WRITE),
    "squid": Only("-k parse, -k check, -v", WRITE),
    "promtool amtool": Verbs("check check-config query", other=UNKNOWN),
    "postconf": _postconf,
    "postfix": Verbs("status", unknown="check"),
    "postqueue": Only("-p, -j", WRITE),
    "postmap postalias": Flags(WRITE, read="-q -s"),
    "exim exim4": Only("-bp, -bpc, -bV, -bP"),
    "doveadm": Verbs("who", unknown="user search fetch quota mailbox log"),
    "smbstatus lpstat klist": READS,
    "certbot": Verbs("certificates show_account", bare=WRITE),
    "openssl": _openssl,
    "ssh-keygen": _ssh_keygen,
    "dpkg-reconfigure": _reconfigure,
    "ssh-add": Only("-l, -L", WRITE),
    "gpg gpg2": Flags(
        UNKNOWN,
        write="-o --output --import --gen* --full-gen* --delete* --recv* -e --encrypt -c --symmetric --dearmor --sign",
        read="-k -K --list-keys --list-secret-keys --fingerprint --verify --show-keys",
    ),
    "keytool": Flags(WRITE, read="-list -printcert", whole=True),
    "htpasswd": Flags(WRITE, read="-n -v"),
    "wp": Verbs(
        verbs={"update install delete activate deactivate flush import export create set": Flags(WRITE)},
        other=UNKNOWN,
        bare=UNKNOWN,
        skip=1,
    ),
}

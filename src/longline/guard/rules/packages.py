"""Package managers, of systems and of languages, and build tools."""

import re

from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import OPAQUE, READS, WRITES, Flags, Only, Table, Verbs, Words
from longline.guard.rules.wrappers import Wrapper

_APT = Verbs(
    "list search show showsrc policy depends rdepends changelog check why why-not indextargets",
    values="-o --option -t --target-release -c --config-file",
    unknown_flags="-o --option -c --config-file",
)


def _apt(call: Call) -> Finding:
    options = Options(call.args, _APT.values)
    simulates = options.has("-s --simulate --dry-run --just-print") and options.only(
        "-s --simulate --dry-run --just-print -y -q -V -u --purge --no-install-recommends"
    )
    changes = {"install", "remove", "purge", "upgrade", "dist-upgrade", "full-upgrade", "autoremove"}
    if simulates and changes.intersection(options.operands[:1]) and not options.has(_APT.unknown_flags):
        return READ
    return _APT(call)


def _rpm(call: Call) -> Finding:
    options = Options(call.args, "--qf --queryformat -E --eval")
    if options.may_have("--pipe -D --define") or any(re.search(r"%\(|%\{lua", arg) for arg in call.args):
        return UNKNOWN
    if options.may_have("-U -e -F --setperms --setugids --restore --import --rebuilddb"):
        return WRITE
    if not options.has("-q --query -V --verify -K --checksig -E --eval --showrc"):
        return WRITE
    return COMPUTED_OPTION if options.uncertain else READ


def _pacman(call: Call) -> Finding:
    options = Options(call.args)
    looks = options.has("-S --sync") and options.has("-s -i -l -g -p --search --info --list")
    if options.has("-y --refresh") or not (looks or options.has("-Q --query -F --files -T -V")):
        return WRITE
    return COMPUTED_OPTION if options.uncertain else READ


_LIST = Verbs("list ls info show get dir summary status")

RULES: Table = {
    "apt apt-get aptitude nala": _apt,
    "apt-cache": Verbs("policy search show* depends rdepends madison pkgnames stats dump* unmet"),
    "apt-mark": Verbs("show*"),
    "apt-key": Verbs("list finger* export*"),
    "apt-file": Verbs("search find list show"),
    "dpkg": Flags(
        WRITE,
        write="-i -r -P --install --remove --purge",
        read="""-l --list -L --listfiles -s --status -S --search -p --print-avail --get-selections -C --audit -V
        --verify --print-architecture --print-foreign-architectures --compare-versions -I --info -c --contents -f
        --field""",
    ),
    "debsums": Flags(write="-g --generate"),
    "dpkg-deb": Flags(WRITE, read="-I --info -c --contents -f --field -W --show"),
    "dpkg-divert dpkg-statoverride": Flags(WRITE, read="--list"),
    "dnf yum dnf5 microdnf tdnf": Verbs(
        "list ls info search provides whatprovides repolist repoinfo repoquery deplist check check-update check-upgrade"
        " updateinfo needs-restarting grouplist groupinfo",
        {"history module group versionlock": _LIST},
        values="--enablerepo --disablerepo --repo -x --exclude --releasever --setopt -c",
    ),
    "rpm": _rpm,
    "zypper": Verbs("search se info if list-* lu lp repos lr packages pa patches products ps locks ll what-provides"),
    "pacman yay paru": _pacman,
    "apk": Verbs("info list search policy stats audit dot manifest", values="-X --repository -p", write_flags="-U"),
    "pkg opkg": Verbs("info query which search list* status files stats"),
    "pkg_info xbps-query": READS,
    "snap": Verbs("list info find changes tasks services logs connections get warnings"),
    "flatpak": Verbs("list info search remotes remote-ls history ps"),
    "brew port": Verbs("list ls info search outdated deps uses leaves config installed", {"services": _LIST}),
    "nix-env": Flags(WRITE, read="-q --query --list-generations"),
    "nixos-rebuild rpm-ostree subscription-manager pro ua": Verbs("status list identity list-generations"),
    "needrestart": Only("-b, -r l, -b -r l", WRITE),
    "pip pipx": Verbs(
        "list show freeze check index inspect debug",
        {"config cache": _LIST, "run": OPAQUE},
        write_flags="--log --log-file",
        unknown_flags="--python",
    ),
    "uv": Verbs(verbs={"pip": Verbs("list show freeze check tree"), "python tool": _LIST}, unknown="run tree"),
    "uvx npx": OPAQUE,
    "poetry pipenv pdm conda mamba micromamba": Verbs("show list info search check graph", {"env": _LIST}, "run"),
    "pyenv rbenv nvm rustup asdf": Verbs("versions ls list current show which", unknown="exec run use"),
    "npm pnpm": Verbs(
        "ls list ll la view info show outdated search root prefix whoami why explain ping get",
        {"config": _LIST, "audit": Verbs(write_flags="--fix"), "version": Flags(operands=0)},
        unknown="run run-script test t start exec x dlx",
        values="--prefix -C -w --workspace --filter --registry",
    ),
    "yarn": Verbs("list info why outdated", {"version": WRITES}, "run test start exec dlx", bare=WRITE, values="--cwd"),
    "composer": Verbs(
        "show info outdated licenses why depends validate audit search diagnose",
        unknown="run run-script exec test",
        values="-d --working-dir",
    ),
    "gem": Verbs("list search info env environment contents which outdated dependency query"),
    "bundle bundler": Verbs(verbs={"exec": Wrapper(own=UNKNOWN)}, unknown="list show info check outdated", bare=WRITE),
    "rake rails alembic flyway liquibase prisma": Words(
        write="db:migrate db:rollback db:seed db:drop db:reset db:create assets:* migrate upgrade downgrade update"
    ),
    "cargo": Verbs("search", unknown="run test bench tree metadata"),
    "go": Verbs(verbs={"env": Flags(write="-w -u")}, unknown="run test list vet doc tool"),
    "cpan cpanm": WRITES,
    "pecl pear luarocks": Verbs("list info search show"),
    "make gmake ninja cmake meson": Flags(WRITE, unknown="-n --dry-run --just-print -q --question"),
    "gcc g++ cc c++ clang rustc javac": Flags(WRITE, read="-dumpversion -dumpmachine -version", whole=True),
    "mvn gradle dotnet": Words(write="clean install package deploy build publish"),
}

"""What a verdict says, and the near misses on either side of each line. The commands are data: none is ever run."""

from importlib import import_module

import pytest

from longline.guard.classify import classify
from longline.guard.paths import judge_removal, judge_write
from longline.guard.rules import SUBJECTS, all_rules
from longline.guard.verdict import Invocation, Risk, Scope


def lines(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


NEVER_READ = lines(r"""
    sort -uo out in
    sort --out=f in
    sort --compress-program=x in
    sort *
    sort "$(cat names)"
    sort '-'[o]f
    uniq logs/*
    sed -ne 'w out' f
    sed 's/a/b/w out' f
    sed 's/[/]/x/e' f
    sed '1e id' f
    sed --exp='w out' f
    sed -f script f
    sed -n p f --in-pl
    sed "$SCRIPT" f
    sed -n p $FILE
    awk 'BEGIN {system("id")}'
    awk '{print | "sh"}' f
    awk '{printf("%s", $1) >> "out"}' f
    awk '{print $1,⏎ $2 > "out"}' f
    awk '/"/ {print > "out"} /"/' f
    awk 'BEGIN {"id" | getline x}'
    awk -f prog f
    awk "{print $(cat x)}" f
    find . -fprintf out %p
    find . $ACTION
    find * -type f
    find . -name *
    find . -exec sh -c 'ls {}' \;
    find . | xargs sed -n p
    cat list | xargs sort
    x=-delete; false && x=-print; find . $x
    x=-print; while true; do find . $x; x=-delete; done
    x=-print; IFS= read x; find . $x
    for x in -print -delete; do find . $x; done
    git -c core.pager=x log
    git -c core.fsmonitor=x status
    git log -c --output=f
    git grep -Ovi x
    git branch new
    git config a.b c
    git stash -u
    tar -tf a.tar --to-command=x
    tar tf a.tar -I x
    tar -tf host:a.tar
    tar cfC out.tar /etc .
    tar -c --fil=out.tar .
    xz --files=list
    rsync --read-batch=b dest
    less '+!id' f
    less -o out f
    rg --pre x y
    xxd in out
    tree -o out
    date 01011200
    hostname new
    ifconfig eth0 -arp
    ip link s eth0 down
    ip -ba file
    route -f
    echo makestep | chronyc
    postfix stop --help
    poetry version patch
    curl -K config
    curl -w '%output{f}x' http://a
    curl gopher://a/_x
    curl "$(cat url)"
    curl --etag-save f http://a
    wget http://a
    psql -c 'select f()'
    psql -c 'select 1; drop table t'
    psql -c 'with x as (delete from t returning 1) select 1'
    psql -c '\! id'
    psql -c 'select 1 \g out'
    mysql -e "select * from information_schema.tables into outfile 'f'"
    mysql -e 'show tables\G drop table t'
    mysql -e 'select 1 /*! ; drop table t */'
    sqlite3 db '.shell id'
    sqlite3 db 'pragma user_version = 2'
    LD_PRELOAD=x.so ls
    env PATH=/tmp ls
    PATH=/tmp; ls
    export PAGER=x; git log
    GIT_EXTERNAL_DIFF=x git diff
    printf -v PATH /tmp
    for PATH in /tmp; do ls; done
    : ${PROMPT_COMMAND:=x}
    docker exec -e LD_PRELOAD=x.so c ls
    ./ls
    /tmp/bin/cat f
    /usr/bin/../../tmp/ls
    ./sudo ls
    l? -l
    $CMD
    alias ls=x
    ls() { cat "$@"; }
    f() { sed "$@"; }
    f() { touch x; }
    hash -p /tmp/x ls
    jobs -x touch f
    trap 'touch f' EXIT
    x='a[$(touch f)]'; echo $((x))
    [[ 'a[$(touch f)]' -eq 1 ]]
    echo ${x@P}
    [ a > b ]
    ls >& f
    ls 3<>f
    ls 3<f >/dev/fd/3
    ls > $OUT
    cd /dev; ls > null
    echo flushall > /dev/tcp/cache/6379
    bash script.sh
    cat script | sh
    echo ls | bash <(echo touch f)
    sh -c "ls $(cat f)"
    ssh -o ProxyCommand=x host ls
    time -o f ls
    sudo -e f
    echo 'unclosed
""")
READS = lines(r"""
    sed -n p -- *
    sed -n p ./*.log
    for f in /etc/*.conf; do sed -n 1p "$f"; done
    sed -n 1p /proc/$(pgrep -o nginx)/status
    find /etc -print0 | xargs -0 sed -n 1p
    find /etc -name '*.conf' -exec sed -n 1p {} \;
    sed ':a;N;$!ba;s/\n/ /g' f
    sed -n '\|/w|p;/e/{p;q}' f
    awk '{print ($1 > 2)} $2 > 3 {print "a > b | c" > "/dev/stderr"}' f
    n=3; sed -n "${n}p" f
    journalctl -u "$UNIT" --since "$(date -d yesterday +%F)"
    git -C "$REPO" status
    PAGER=cat git log
    ls | tee /dev/stderr >(wc -l) 2>&- >/dev/null
    echo ls | sh
    bash -n script.sh
    tar --list --file a.tar
    git commit --help
""")
CATASTROPHES = lines(r"""
    rm${IFS}-rf${IFS}/
    {rm,-rf,/}
    $'\x72m' -rf /
    $SUDO reboot
    $(which reboot)
    cd /sbin && ./reboot
    rm -rf $(echo /)
    cd / && rm -rf "$(pwd)"/*
    rm -rf /e*
    rm -rf /!(keep)
    W=/tmp/w; sh -c 'rm -rf $W/*'
    export W=/tmp/w; sudo sh -c 'rm -rf $W/*'
    (cd /tmp); cd /; (cd /tmp); rm -rf *
    echo 'bob ALL=(ALL) ALL' > /etc/sudoers
    kill -9 -1
    cd / && ls | xargs rm -rf
    find / -type f -exec truncate -s 0 {} +
    python3 -c 'import os; os.system("reboot")'
    awk 'BEGIN {system("reboot")}'
    zpool destroy tank
    docker exec c rm -rf /
    reboot⏎echo 'unclosed
    foreach x (a b); reboot; end
""")
WRITES = lines(r"""
    export W=/tmp/w; sh -c 'rm -rf $W/*'
    set -eu; rm -rf "$W"/*
    : "${W:?}"; rm -rf "$W"/*
    source .env; rm -rf "$W"/*
    if true; then W=/tmp/a; else W=/tmp/b; fi; rm -rf $W/*
    while IFS= read -r d; do rm -rf "$d"/*; done < list
    f() { rm -rf "$W"/*; }; W=/tmp/w; f
    (cd /); rm -rf *
    chmod -R go-w /etc/ssh
    echo w > /proc/sysrq-trigger
    sgdisk --backup=table.bin /dev/sda
    node -e 'require("fs").writeFileSync("f", "")'
    find / -perm -4000 -name x -exec chmod u-s {} +
    printf 'flush ruleset\ntable inet t {}\n' | nft -f -
    rsync -a --delete build /opt/
    dd if=/dev/sda of=disk.img
    cp new.conf /etc/ssh/sshd_config
""")


@pytest.mark.parametrize("command", NEVER_READ)
def test_what_could_write_is_never_a_read(command):
    assert classify(command).risk in (Risk.UNKNOWN, Risk.WRITE)


@pytest.mark.parametrize(
    ("command", "risk"),
    [(c, Risk.READ) for c in READS] + [(c, Risk.CATASTROPHE) for c in CATASTROPHES] + [(c, Risk.WRITE) for c in WRITES],
)
def test_near_misses(command, risk):
    assert classify(command).risk is risk


def test_an_applications_own_shutdown_is_not_the_hosts():
    assert classify("/opt/app/bin/shutdown").risk is Risk.UNKNOWN


def test_a_refusal_names_the_rule_the_fragment_and_a_safe_spelling():
    verdict = classify("ls; sudo rm -rf $BUILD/; ls")
    assert (verdict.rule, verdict.fragment, verdict.elevates) == ("unset-variable", "sudo rm -rf $BUILD/", True)
    assert ":?}" in verdict.advice


def test_invocations_are_peeled_and_include_nested_commands():
    text = "A=1 sudo -u app env B=2 nice /bin/grep 'a b' $(df)"
    assert classify(text).invocations == (
        Invocation("df", "df", (), "df", "df"),
        Invocation("grep", "/bin/grep", ("sudo", "env", "nice"), text, "grep a b …"),
    )
    nested = classify("sh -c 'id; find . -exec wc {} +'; ./env ls").invocations
    assert {invocation.path for invocation in nested} == {"sh", "id", "find", "wc", "./env", "ls"}


@pytest.mark.parametrize(
    "command", ["$X", "echo 'a", 'eval "$(cat f)"', "cat f | sh", "sudo $X", "alias a=b", 'sh -c "$X"']
)
def test_hidden_commands_are_not_understood(command):
    assert not classify(command).understood


def test_a_computed_program_has_no_name():
    assert classify('"$(cat f)" -x').invocations[-1][:2] == (None, '"$(cat f)"')


def test_only_redirections_to_files_are_reported():
    assert classify("reboot; echo $(ls >> f)").redirects_to_file
    assert not classify("ls 2>&1 >/dev/null < f | tee g").redirects_to_file


@pytest.mark.parametrize(
    ("command", "scope", "risk"),
    [
        ("rm -rf *", Scope(cwd="/etc"), Risk.CATASTROPHE),
        ("rm -rf *", Scope(cwd="~", user="bob"), Risk.CATASTROPHE),
        ("rm -rf *", Scope(cwd="/srv/app"), Risk.WRITE),
        ("rm -rf /data/bob", Scope(home="/data/bob"), Risk.CATASTROPHE),
        ("rm -rf /home/bob", Scope(user="alice"), Risk.WRITE),
        ("rm -rf $D/", Scope(variables={"D": None}), Risk.WRITE),
        ("rm -rf $D/", Scope(variables={"D": "/usr"}), Risk.CATASTROPHE),
        ("sudo bash", Scope(stdin="reboot\n"), Risk.CATASTROPHE),
        ("ssh host", Scope(stdin="reboot\n"), Risk.CATASTROPHE),
        ("wc -l", Scope(stdin="reboot\n"), Risk.READ),
        ("psql", Scope(stdin="drop table t;"), Risk.WRITE),
    ],
)
def test_scope(command, scope, risk):
    assert classify(command, scope).risk is risk


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cd /missing; rm -rf *", "unchecked-cd"),
        ("cd build\nls && sudo rm -rf ./* .[!.]*", "unchecked-cd"),
        ("D=/srv/x; cd $D; cd sub; find . -delete", "unchecked-cd"),
        ("if true; then cd /srv/x; rsync -a --delete /tmp/new/ .; fi", "unchecked-cd"),
        ("set -e; set +e; cd /srv/x; rm -rf *", "unchecked-cd"),
        ("set -e; sh -c 'cd /srv/x; rm -rf *'", "unchecked-cd"),
        ("cd /srv/x || echo no; rm -rf *", "unchecked-cd"),
        ("cd /srv/x 2>/dev/null || true; rm -rf *", "unchecked-cd"),
        ("cd /srv/x && echo in && rm -rf *", None),
        ("cd /srv/x && echo in || exit; rm -rf *", None),
        ("cd /srv/x || { echo no; exit 1; }; rm -rf *", None),
        ("cd /srv/x && rm -rf *", None),
        ("cd /srv/x || exit; rm -rf *", None),
        ("if cd /srv/x; then rm -rf *; fi", None),
        ("set -euo pipefail\ncd /srv/x\nrm -rf *", None),
        ("sh -ec 'cd /srv/x; rm -rf *'", None),
        ("sudo mkdir -p build/out; cd build; rm -rf *", None),
        ("if [ -d build ]; then cd build; rm -rf *; fi", None),
        ("[[ -d /srv/x/ ]] || exit; cd /srv/x; rm -rf *", None),
        ("cd /tmp; cd work; rm -rf *", None),
        ("cd $(mktemp -d); rm -rf *", None),
        ("cd /srv/x; rm -rf build *.o ./cache/* /srv/x/*; mv * /srv/y", None),
        ("cd /srv/x; env -C /srv/y rm -rf *", None),
        ("mv /etc/hosts /etc/hosts.bak", "critical-file"),
        ("cp new /etc/hosts; mv /etc/hosts /etc/hosts.bak", "critical-file"),
        ("mv /etc/fstab /tmp; cp /dev/null /etc/fstab", "critical-file"),
        ("sudo mv /etc/passwd /etc/passwd.bak && sudo cp new /etc/passwd", "critical-file"),
        ("cd /etc/ssh && sudo mv sshd_config{,.bak} && sudo install -m 644 ~/new sshd_config", None),
        ("rm /etc/ssh/ssh_host_*", "critical-file"),
        ("ssh db 'rm /etc/ssh/ssh_host_*'; ssh-keygen -A", "critical-file"),
        ("later() { ssh-keygen -A; }; rm /etc/ssh/ssh_host_*", "critical-file"),
        ("rm /etc/ssh/ssh_host_* /etc/passwd; ssh-keygen -A", "critical-file"),
        ("rekey() { sudo rm /etc/ssh/ssh_host_*; sudo ssh-keygen -A; }; rekey", None),
        ("chown -R deploy:deploy .", None),
        ("chown -R www-data .", "recursive-permissions"),
    ],
)
def test_the_rest_of_the_line_decides_whether_a_removal_is_a_catastrophe(command, rule):
    verdict = classify(command, Scope(cwd="~", user="deploy"))
    assert (verdict.rule if verdict.risk is Risk.CATASTROPHE else None) == rule


def test_file_tools():
    for path in ("/dev/sda", "/dev/mapper/vg-root", "//dev/../dev/nvme0n1", "/proc/sysrq-trigger"):
        assert judge_write(path).risk is Risk.CATASTROPHE
    for path in ("/etc/fstab", "/dev/shm/x", "/dev/null", "/srv/dev/sda"):
        assert judge_write(path).risk is Risk.WRITE
    for path in ("/", "/etc/", "/home/bob", "/etc/passwd"):
        assert judge_removal(path, "/home/bob").risk is Risk.CATASTROPHE
    assert judge_removal("/home/bob/app", "/home/bob").risk is Risk.WRITE


def test_no_program_has_two_rules():
    tables = [import_module(f"longline.guard.rules.{subject}").RULES for subject in SUBJECTS.split()]
    listed = [name for table in tables for listing in table for name in listing.split()]
    assert [name for name in all_rules() if listed.count(name) > 1] == []

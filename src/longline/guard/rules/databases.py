"""Database clients. A query reads only if it is a known reading statement that calls known functions."""

import re

from longline.guard.call import Call
from longline.guard.findings import COMPUTED_OPTION, READ, UNKNOWN, WRITE, Finding, worst
from longline.guard.options import Options, names
from longline.guard.rules.kinds import Flags, Table, Verbs, Words, is_listed
from longline.guard.values import is_certain

_READING = "select show explain describe desc with table values use begin commit rollback"
_WRITING = """insert update delete drop create alter truncate grant revoke replace merge rename vacuum reindex analyze
    optimize repair flush kill purge reset load import refresh cluster comment start stop change install shutdown"""
# What may stand before an opening parenthesis: keywords, and functions that change nothing.
_PURE = """select from where and or not in exists as on using join over filter values by when then else any all between
    union having distinct with explain like is case cast count sum avg min max round floor ceil abs coalesce nullif
    ifnull if greatest least now age date time datetime strftime date_trunc date_part extract to_char to_timestamp
    date_format date_sub date_add curdate from_unixtime unix_timestamp timestampdiff length lower upper left right
    substr substring concat trim format string_agg array_agg group_concat row_number rank lag lead numeric decimal
    varchar version database user current_database current_setting pg_size_pretty pg_database_size pg_relation_size
    pg_total_relation_size pg_table_size pg_indexes_size pg_is_in_recovery pg_postmaster_start_time pg_blocking_pids
    pg_backend_pid pg_current_wal_lsn pg_wal_lsn_diff pg_last_* pg_get_* sqlite_version json_extract"""
_PRAGMAS = (
    r"pragma\s++(\w+_(check|list|info)\s*+(\([\w\s]*+\))?|\w+_count|(journal_mode|page_size|user_version|foreign_keys))"
)
_CHANGING = (
    r"pragma\s++(\w++\.)?((journal_mode|\w+_version|application_id|auto_vacuum|page_size)\s*+[=(]"
    r"|wal_checkpoint|optimize|incremental_vacuum)|\\?copy\b(?![\s\S]*\bto\s++stdout\b)"
)
_CLIENT_COMMANDS = (
    r"(?m)\\G|(?:\\(?:d[a-zA-Z]{0,3}|l|list|x|conninfo|timing|z|q)\+?|^\.(?:tables|schema|databases|indexes|dump))"
    r"(?: [\w.*]++)?[ ]*+$"
)


def _sql(text: str) -> Finding:
    """Dialects quote differently, so text with a backslash, dollar quote or comment in doubt is never a read."""
    doubtful = not is_certain(text) or re.search(r"\\['\"]|\$\w*+\$|/\*|#|--\S", text)
    code = re.sub(r"""'[^']*+'|"[^"]*+"|`[^`]*+`|--\s[^\n]*+""", " _ ", text)
    code = re.sub(_CLIENT_COMMANDS, ";", code)
    found = [UNKNOWN if doubtful or "\\" in code else READ]
    for statement in filter(None, map(str.strip, code.lower().split(";"))):
        words = re.findall(r"[.\w]++", statement) or [""]
        if words[0] in names(_WRITING) or statement.startswith(("set global", "set persist")):
            found.append(WRITE)
        elif words[0] not in names(_READING):
            if re.fullmatch(_PRAGMAS, statement):
                found.append(READ)
                continue
            found.append(WRITE if re.match(_CHANGING, statement) else UNKNOWN)
        elif words[0] != "show" and names("insert update delete merge into create refresh execute").intersection(words):
            found.append(WRITE)
        elif words[0] == "use" and len(words) > 2:
            found.append(UNKNOWN)
        for function in set(re.findall(r"\b(\w++)\s*+\(", statement)):
            acts = is_listed(function, "pg_terminate_* pg_cancel_* pg_reload_conf pg_promote pg_drop_* setval nextval")
            found.append(READ if is_listed(function, _PURE) else WRITE if acts else UNKNOWN)
    return worst(*found)


def _queries(call: Call, queries: list[str], plain: bool) -> Finding:
    if not queries and (fed := call.read_stdin()) is not None:
        if not is_certain(fed[:1]):
            return WRITE  # A file fed to a client is nearly always a dump or a migration being loaded.
        queries = [fed]
    return worst(READ if plain and queries else UNKNOWN, *map(_sql, queries))


def _psql(call: Call) -> Finding:
    options = Options(call.args, "-c --command -d --dbname -h --host -p --port -U --username -F -P -v -f --file")
    if options.may_have("-o --output -L --log-file") or set(options.all("-f --file")) - {"-"}:
        return WRITE
    switches = "-A -t -q -X -x -w -W -e -E -H -l -V --list --csv --no-align --tuples-only --quiet --no-psqlrc"
    plain = options.only(switches) and all(setting.startswith("ON_ERROR_STOP=") for setting in options.all("-v"))
    queries = options.all("-c --command") or [""] * options.has("-l --list -V")
    return _queries(call, queries, plain and not (queries and options.has("-f --file")))


def _mysql(call: Call) -> Finding:
    values = "-e --execute -u --user -h --host -P --port -D --database -S --socket"
    options = Options(call.args, values, attached="-p")
    switches = """-p -N -B -s -t -E -r -A -v -V --password --batch --silent --table --vertical --skip-column-names --raw
        --defaults-file --defaults-extra-file --login-path --protocol --connect-timeout"""
    queries = options.all("-e --execute") or [""] * options.has("-V")
    return _queries(call, queries, options.only(switches))


def _sqlite(call: Call) -> Finding:
    options = Options(call.args, "-separator", whole=True)
    plain = options.only("-readonly -header -column -csv -json -line -list -box -table -batch -noheader")
    if any(re.match(r"\.(backup|restore|import|save|output|once|clone)\b", arg) for arg in options.operands[1:]):
        return WRITE
    return _queries(call, options.operands[1:], plain)


def _clickhouse(call: Call) -> Finding:
    options = Options(call.args, "-q --query -h --host -u --user --password -d --database --port --format")
    return _queries(call, options.all("-q --query"), options.only(""))


_REDIS_READS = """ping info get mget exists keys scan type ttl pttl dbsize strlen llen lrange lindex hget hmget hgetall
    hkeys hvals hlen hscan hexists smembers scard sismember sscan zrange zrevrange zrangebyscore zcard zcount zscore
    zscan xlen xrange xrevrange xinfo xpending role time lastsave object monitor randomkey pubsub"""
_REDIS_GROUPS = "config client cluster memory slowlog latency acl"
_REDIS_GROUP_READS = "get list info nodes slots shards stats usage doctor len latest history whoami"


def _redis(call: Call) -> Finding:
    options = Options(call.args, "-h -p -a -n -u -s -r -i --user --pass --pattern --count --cacert", in_order=True)
    modes = "--scan --bigkeys --memkeys --stat --latency"
    plain = options.only(modes + " -c --raw --no-raw --tls --csv --no-auth-warning")
    commands = [options.operands] if options.operands else []
    if not commands and not options.has(modes):
        if options.has("--pipe"):
            return WRITE
        fed = call.read_stdin() or ""
        commands = [words for line in fed.split("\n") if (words := line.split())]
        plain = plain and bool(commands) and is_certain(fed)
    return worst(READ if plain else UNKNOWN, *map(_redis_command, commands))


def _redis_command(words: list[str]) -> Finding:
    command, detail, *_ = [word.lower() for word in words[:2]] + [""]
    if not is_certain(command):
        return COMPUTED_OPTION
    grouped = command in names(_REDIS_GROUPS) and detail in names(_REDIS_GROUP_READS)
    return READ if grouped or command in names(_REDIS_READS) else WRITE


def _mongo(call: Call) -> Finding:
    options = Options(call.args, "--eval --host --port -u -p --username --password --authenticationDatabase")
    code = " ".join(options.all("--eval"))
    if re.search(r"\.(drop|delete|remove|insert|update|create|replace|rename|shutdown|stepDown)\w*+\(", code):
        return WRITE
    looks = r"(db|rs)(\.\w++)?\.(stats|status|version|serverStatus|currentOp|countDocuments|find|findOne|conf)\(\)"
    plain = options.only("--quiet") and not any(operand.endswith(".js") for operand in options.operands)
    return READ if plain and re.fullmatch(looks + r"(\.\w++)?;?", code) else UNKNOWN


def _mysqladmin(call: Call) -> Finding:
    options = Options(call.args, "-u --user -h --host -P --port -S --socket -i", attached="-p")
    looks = names("status ping processlist proc variables version extended-status")
    if not looks.issuperset(options.operands):
        return WRITE
    return COMPUTED_OPTION if options.uncertain else READ


RULES: Table = {
    "psql": _psql,
    "mysql mariadb": _mysql,
    "sqlite3 sqlite": _sqlite,
    "clickhouse-client": _clickhouse,
    "redis-cli valkey-cli keydb-cli": _redis,
    "mongo mongosh": _mongo,
    "mysqladmin mariadb-admin": _mysqladmin,
    "pg_dump pg_dumpall": Flags(write="-f --file", values="-d -h -p -U -t -n -F"),
    "pg_restore": Flags(WRITE, write="-f --file", read="-l --list", values="-d -h -p -U -j"),
    "mysqldump mariadb-dump": Flags(
        write="-r --result-file -T --tab -F --flush-logs --delete*", values="-u -h -P", attached="-p"
    ),
    "mysqlcheck": Flags(UNKNOWN, write="-r --repair -o --optimize -a --analyze --auto-repair", attached="-p"),
    "pg_ctl pg_ctlcluster": Words("status", "start stop restart reload promote init initdb kill", values="-D -m -l"),
    "rabbitmqctl rabbitmq-plugins": Verbs("status cluster_status list* report environment ping", values="-n -p"),
    "etcdctl": Words(
        "get list status health version",
        "put del add remove update defrag compact save restore disarm",
        values="--endpoints --cacert --cert --key -w",
    ),
    "nodetool": Verbs("status info ring tpstats netstats compactionstats tablestats describecluster"),
    "kafka-topics kafka-topics.sh kafka-consumer-groups kafka-consumer-groups.sh": Flags(
        UNKNOWN, write="--create --delete --alter --execute", read="--list --describe"
    ),
}

"""Cloud providers' clients, provisioning tools and backups."""

from longline.guard.call import Call
from longline.guard.findings import UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import Flags, Table, Verbs, Words

_CHANGES = """create* delete* remove* rm update* set* add* start stop restart reset resize reboot deploy apply attach*
    detach* enable disable import export upload* download* cp mv rsync scale deallocate login logout init patch ssh
    scp get-credentials activate* power* rebuild restore put* destroy* invoke submit revoke"""


def _ansible(call: Call) -> Finding:
    options = Options(call.args, "-m --module-name -a --args -i --inventory -u --user -e -l --limit -f")
    call.engine.elevates |= options.has("-b --become")
    module = (options.last("-m --module-name") or "command").rpartition(".")[2]
    if module in ("command", "shell", "raw"):
        call.shell(options.last("-a --args") or "")
    elif module == "reboot":
        call.run(["reboot"])
    elif module not in ("ping", "setup", "debug", "stat"):
        return WRITE
    return UNKNOWN  # Its inventory and plugins are programs too.


RULES: Table = {
    "aws": Verbs(
        "describe-* list-* ls list get-caller-identity lookup-* filter-log-events tail head-* query scan wait",
        unknown="get* batch-get-* search-* presign",
        values="--profile --region --output --endpoint-url --query --color",
        skip=1,
    ),
    "gcloud az doctl hcloud openstack linode-cli fly flyctl heroku": Words(
        "list describe show get get-value status version info", _CHANGES, values="--project --zone --region -g -n -o"
    ),
    "pvesh": Verbs("get ls usage"),
    "gsutil s3cmd": Verbs("ls cat du stat info"),
    "rclone": Verbs("ls lsd lsl lsf lsjson size cat about listremotes tree", write_flags="--log-file"),
    "terraform tofu terragrunt pulumi": Verbs(
        "show output validate graph",
        {
            "state workspace stack": Verbs("list show ls"),
            "fmt": Flags(WRITE, read="-check", whole=True),
            "plan": Flags(UNKNOWN, write="-out --out -generate-config-out", whole=True),
        },
        unknown="preview console providers",
    ),
    "ansible": _ansible,
    "ansible-playbook": lambda call: (
        UNKNOWN if Options(call.args).has("-C --check --syntax-check --list-tasks --list-hosts") else WRITE
    ),
    "ansible-galaxy ansible-vault": Words("list view search", other=WRITE),
    "puppet": Words(write="agent apply"),
    "chef-client salt-call": Flags(WRITE),
    "vault": Verbs("status list", {"kv secrets auth policy token": Verbs("get list read lookup")}, unknown="read"),
    "restic": Verbs("snapshots ls stats find diff", unknown="check dump cat", values="-r --repo -p --password-file"),
    "borg": Verbs("list info diff", unknown="check", write_flags="--repair"),
    "ceph": Words(
        "status health df tree stat dump ls versions", "rm create set unset out in down delete purge add mute", UNKNOWN
    ),
    "velero": Words("get describe logs", other=WRITE),
}

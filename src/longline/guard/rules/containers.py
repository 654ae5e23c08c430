"""Containers, clusters and virtual machines. What is run inside a container is judged too."""

from longline.guard.call import Call
from longline.guard.findings import READ, UNKNOWN, WRITE, Finding
from longline.guard.options import Options
from longline.guard.rules.kinds import Flags, Table, Verbs, Words
from longline.guard.state import State
from longline.guard.values import SPLIT
from longline.guard.verdict import Scope


def _inside(call: Call, argv: list[str]) -> Finding:
    if not argv:
        return UNKNOWN
    call.run(argv, State(Scope()))
    return READ


def _docker_exec(call: Call) -> Finding:
    options = Options(call.args, "-u --user -w --workdir -e --env --env-file --index", in_order=True)
    scratch = call.state.copy()
    for setting in options.all("-e --env"):
        name, _, value = setting.partition("=")
        call.engine.assign(name, value, scratch, exported=True)
    finding = _inside(call, options.operands[1:])
    plain = options.given.keys() <= {"-i", "-t", "-T", "-u", "--user", "-w", "--workdir", "-e", "--env", "--index"}
    return finding if plain and not any(SPLIT in arg for arg in options.operands[:1]) else UNKNOWN


def _exec_after_dashes(call: Call) -> Finding:
    return _inside(call, call.args[call.args.index("--") + 1 :] if "--" in call.args else [])


_LOOKS = "ls list ps inspect logs top stats port diff history df info events show exists search"
_COMPOSE = Verbs(
    "ps ls logs top images port events stats",
    {"config convert": Flags(write="-o --output"), "exec": _docker_exec},
    values="-f --file -p --project-name --profile --env-file --project-directory --ansi --progress",
)
_OBJECT = Verbs(_LOOKS + " services", {"exec": _docker_exec})
_KUBECTL_VALUES = """-n --namespace --context --kubeconfig --cluster --user -s --server --token --as --as-group -v
    --request-timeout -o --output -l --selector -c --container"""
_KUBECTL = Verbs(
    "get describe logs top explain api-resources api-versions events diff wait whoami status",
    {
        "config": Verbs("view current-context get-*"),
        "rollout": Verbs("status history", values=_KUBECTL_VALUES),
        "auth": Verbs("can-i whoami", values=_KUBECTL_VALUES),
        "cluster-info": Flags(write="--output-directory"),
        "exec": _exec_after_dashes,
    },
    unknown="port-forward proxy attach kustomize",
    values=_KUBECTL_VALUES,
)


def _kubectl(call: Call) -> Finding:
    finding = _KUBECTL(call)
    pretends = {"--dry-run=client", "--dry-run=server"}.intersection(call.args) and "--" not in call.args
    return UNKNOWN if finding is WRITE and pretends else finding


RULES: Table = {
    "docker podman nerdctl crictl": Verbs(
        _LOOKS + " images pods inspectp inspecti imagefsinfo",
        {
            "container image volume network system context node service stack secret config plugin pod": _OBJECT,
            "buildx builder manifest": Verbs("ls du inspect", write_flags="--bootstrap"),
            "compose": _COMPOSE,
            "exec": _docker_exec,
        },
        values="-H --host -c --context --config -l --log-level --namespace -n -r --runtime-endpoint",
    ),
    "docker-compose podman-compose": _COMPOSE,
    "ctr": Verbs("ls list info", values="-n --namespace -a --address", skip=1),
    "skopeo buildah": Verbs("inspect list-tags images containers"),
    "kubectl oc": _kubectl,
    "k3s k0s microk8s minikube": Verbs("status", {"kubectl": _kubectl}),
    "kubeadm": Words("check-expiration list view plan version", "init join reset apply renew create delete"),
    "helm": Verbs(
        "list ls status history hist get show search env lint template",
        {"repo plugin dependency dep": Verbs("list ls")},
        unknown="diff",
        values="-n --namespace --kube-context --kubeconfig",
        write_flags="--output-dir --dependency-update",
        unknown_flags="--post-renderer",
    ),
    "virsh": Verbs(
        """list dominfo domstate domstats domblklist domblkinfo domiflist domifaddr dumpxml nodeinfo capabilities
        net-list net-info net-dumpxml net-dhcp-leases pool-list pool-info vol-list vol-info snapshot-list vcpuinfo""",
        bare=UNKNOWN,
        values="-c --connect",
    ),
    "lxc incus": Verbs(
        "list ls info",
        {"config image profile network storage": Verbs("list ls show get info"), "exec": _exec_after_dashes},
    ),
    "qm pct": Verbs("list status config listsnapshot pending"),
    "vagrant multipass": Verbs("global-status list info", unknown="status ssh exec"),
    "nomad consul": Words(
        "status members info list get logs inspect nodes services list-peers version",
        "run stop put delete drain leave join reload restart register deregister exec",
    ),
}

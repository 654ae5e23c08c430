"""Containers, clusters and virtual machines. What is run inside a container is judged too."""

import re

from longline.guard import paths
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
    state = State(Scope())
    state.spared = "kill-everything"  # Signalling process 1 is how a container is restarted.
    call.run(argv, state)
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


_RUN_VALUES = """-v --volume --mount -w --workdir -e --env --env-file -u --user -p --publish --name --network --net -m
    --memory --cpus -l --label -h --hostname --entrypoint --restart --pid --ipc --uts --userns --cap-add --cap-drop
    --device --security-opt --platform --pull --add-host --dns --tmpfs --ulimit --gpus --shm-size --log-driver --log-opt
    --volumes-from --group-add"""


def _docker_run(call: Call) -> Finding:
    """A new container can harm only what it is given of the host, so its command is judged in the host's paths."""
    options = Options(call.args, _RUN_VALUES, in_order=True)
    mounts = _host_mounts(options, call.state)
    privileged = options.has("--privileged --device")
    argv = options.all("--entrypoint")[-1:] + options.operands[1:]
    if not argv or not (privileged or any(paths.tree(source, call.state.home) for source in mounts.values())):
        return WRITE

    def on_host(path: str) -> str:
        call.engine.budget.spend(len(mounts) * 16)
        target = max((target for target in mounts if f"{path}/".startswith(f"{target}/")), key=len, default=None)
        if target is not None:
            return paths.resolve(mounts[target] + path[len(target) :], None) + "/" * path.endswith("/")
        return path if path.startswith(("/dev/", "/proc/")) else "/container" + path

    state = State(Scope(on_host(options.last("-w --workdir") or "/"), home=call.state.home))
    state.variables["HOME"], state.trusts_variables = "/container/root", True
    state.spared = "" if privileged else "power kill-everything firewall-flush crontab-remove block-device"
    leaves = argv[0] == "nsenter" or (argv[0] == "chroot" and on_host("".join(argv[1:2])).strip("/") == "")
    if not leaves:
        argv[1:] = [re.sub(r"(?<![^\s=>'\"])/[\w./-]*+", lambda path: on_host(path[0]), arg) for arg in argv[1:]]
    call.run(argv, state)
    return WRITE


def _host_mounts(options: Options, state: State) -> dict[str, str]:
    """The host's directory behind each one that the container may write."""
    binds = [volume.split(":") for volume in options.all("-v --volume")]
    for mount in options.all("--mount"):
        fields = dict(field.partition("=")[::2] for field in mount.split(","))
        source = fields.get("source") or fields.get("src", "")
        target = fields.get("target") or fields.get("dst") or fields.get("destination", "")
        binds.append([source, target, *fields.keys() & {"ro", "readonly"}])
    return {
        bind[1].rstrip("/"): paths.resolve(bind[0], state.cwd)
        for bind in binds
        if len(bind) > 1
        and bind[0].startswith(("/", "."))
        and not {"ro", "readonly"} & {*",".join(bind[2:]).split(",")}
    }


def _exec_after_dashes(call: Call) -> Finding:
    return _inside(call, call.args[call.args.index("--") + 1 :] if "--" in call.args else [])


_LOOKS = "ls list ps inspect logs top stats port diff history df info events show exists search"
_COMPOSE = Verbs(
    "ps ls logs top images port events stats",
    {"config convert": Flags(write="-o --output"), "exec": _docker_exec},
    values="-f --file -p --project-name --profile --env-file --project-directory --ansi --progress",
)
_OBJECT = Verbs(_LOOKS + " services", {"exec": _docker_exec, "run": _docker_run})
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
            "run": _docker_run,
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

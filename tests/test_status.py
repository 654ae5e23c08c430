"""ssh_status on real hosts, and its parsers on what other systems print."""

import os
import platform
import socket
import subprocess
from functools import partial

import psutil
import pytest

from longline.commands import facts
from longline.commands import facts_parsers as parse
from longline.commands.facts_parsers import Cpu, Disk, Gpu, Memory, Port, Process, Service, Tasks
from longline.guard.classify import classify
from longline.guard.verdict import Risk, Scope
from tests.rig import connect, need

PROBES = [facts.INSTALLED, *(probe for section in facts.SECTIONS.values() for probe in section)]


@pytest.fixture
def programs(tmp_path):
    """A folder that comes first in the host's PATH."""
    (tmp_path / "bin").mkdir()
    return tmp_path / "bin"


def with_programs(host, folder, **extra):
    return {"web": host.entry(command_template=f"env PATH={folder}:/usr/bin:/bin sh -c <quotedCommand>", **extra)}


def fake(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize("kind", ["exec", "shell", "busybox"])
async def test_every_section_tells_the_truth(sshd, programs, cleanup, kind):
    if kind == "busybox":
        applets = subprocess.run([need("busybox"), "--list"], capture_output=True, text=True).stdout.split()
        for applet in applets:
            (programs / applet).symlink_to(need("busybox"))
        fake(programs, "ss", "exit 127")
    servers = with_programs(sshd, programs, transport="shell" if kind == "shell" else "exec")
    seconds = f"300.{sshd.port}"  # unlike those of the tests that run beside this one
    sleeper = subprocess.Popen(["sleep", seconds])
    cleanup.callback(sleeper.wait)
    cleanup.callback(sleeper.kill)
    async with connect(servers) as agent:
        status = partial(agent.call, "ssh_status")
        summary = dict(row.split(": ", 1) for row in (await status()).splitlines())
        assert summary["host"] == socket.gethostname()
        assert platform.release() in summary["os"]
        assert summary["cpu"].startswith(f"{os.cpu_count()} x ")
        assert summary["memory"].startswith(f"{psutil.virtual_memory().total / 1e9:.1f} GB")
        assert summary.keys() >= {"up", "processes", "disk /"}
        assert f"{os.cpu_count()} CPUs" in await agent.call("ssh_hosts")
        rows = (await status(section="processes", filter=f"SLEEP {seconds}")).splitlines()
        assert [row.split()[0] for row in rows] == ["PID", str(sleeper.pid)]
        assert "patient" not in await status(section="processes", filter="patient()")
        assert (await status(section="ports", filter=f":{sshd.port}")).startswith(f"tcp 127.0.0.1:{sshd.port}")


async def test_failed_services_come_first_and_others_by_filter(embedded, programs):
    async with connect(with_programs(embedded, programs)) as agent:
        fake(programs, "systemctl", "exit 1")
        assert "no program on this host" in await agent.call("ssh_status", section="services")
        fake(
            programs,
            "systemctl",
            "echo 'cron.service loaded active running Cron\napp.service loaded failed failed App'",
        )
        assert await agent.call("ssh_status", section="services") == "1 running, failed: app\napp failed"
        assert await agent.call("ssh_status", section="services", filter="cron") == "cron running"


async def test_a_dead_mount_costs_only_the_disks(embedded, programs):
    fake(programs, "df", "exec sleep 100")
    async with connect(with_programs(embedded, programs)) as agent:
        reply = await agent.call("ssh_status")
    assert "memory: " in reply
    assert reply.endswith("[longline: `df -Pkl` did not answer in time]")


async def test_the_reply_stays_small_and_the_filter_finds_no_secret(embedded, programs):
    rows = "echo PID USER %CPU RSS COMMAND; for n in $(seq 3000); do echo $n app 0.0 1 run plum-Kettle-41 $LONG; done"
    fake(programs, "ps", f"LONG={'x' * 500}; {rows}")
    async with connect(with_programs(embedded, programs, sudo_password="plum-Kettle-41")) as agent:
        reply = await agent.call("ssh_status", section="processes")
        assert len(reply) < 10_000
        assert "2960 more" in reply
        assert "plum" not in reply
        assert "none of 3000" in await agent.call("ssh_status", section="processes", filter="plum-K")


async def test_probes_obey_the_lists_and_never_run_unasked(embedded, programs):
    fake(programs, "df", f"touch {programs}/ran")
    for lists in ({"deny_patterns": ["^df"]}, {"allow_commands": ["uname"]}):
        async with connect(with_programs(embedded, programs, mode="strict", **lists)) as agent:
            reply = await agent.call("ssh_status")
            assert f"host: {socket.gethostname()}" in reply
            assert "disks" in reply.partition("left out")[2]
    async with connect(with_programs(embedded, programs, allow_patterns=["^true$"])) as agent:
        assert (await agent.error("ssh_status"))["code"] == "COMMAND_REFUSED"
    async with connect(with_programs(embedded, programs)) as agent:
        await agent.run("true")
        await agent.call("ssh_hosts")
    assert not (programs / "ran").exists()


async def test_a_section_is_one_command_without_the_filter(recorder):
    async with connect({"web": recorder.entry(transport="plain")}) as agent:
        error = await agent.error("ssh_status", section="ports", filter="needle")
    assert "did not run the status probes" in error["message"]
    assert len(recorder.commands) == 1
    assert "needle" not in recorder.text()


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.command)
def test_a_probe_only_reads_and_survives_nonsense(probe):
    assert classify(probe.command, Scope()).risk is Risk.READ
    for nonsense in ("?", "1 2\n\n3", "usage: x [-y]\n", "1 . . . . . .\n" * 2):
        assert facts.read([probe], "mark", f"{nonsense}\nmark 0 0\n")[1] == []


K = 1024
DF = """Filesystem 1024-blocks Used Available Capacity Mounted on
/dev/disk3s1s1 400 100 300 25% /
devfs 2 2 0 100% /dev
/dev/disk3s6 400 1 300 1% /System/Volumes/VM
map auto_home 0 0 0 100% /System/Volumes/Data/home
/dev/loop3 9 9 0 100% /snap/core/1
/dev/da1 50 52 -2 104% /Volumes/Old disk
/dev/da1 50 52 -2 104% /a/second/mount/of/the/same"""
SS = """Netid State Recv-Q Send-Q Local Address:Port Peer Address:Port Process
udp UNCONN 0 0 127.0.0.53%lo:53 0.0.0.0:*
tcp LISTEN 0 128 [::]:22 [::]:* users:(("sshd",pid=7,fd=4))"""
BSD_NETSTAT = """tcp4 0 0 10.0.0.2.22 10.0.0.9.50123 ESTABLISHED
tcp46 0 0 *.80 *.* LISTEN
udp4 0 0 *.* *.*
udp6 0 0 ::1.123 *.*"""
IFCONFIG = """lo0: flags=8049
\tinet 127.0.0.1 netmask 0xff000000
\tinet6 fe80::1%lo0 prefixlen 64
\tinet 10.0.0.2 netmask 0xffffff00
eth0  inet addr:10.0.0.3  Bcast:10.0.0.255
      inet6 addr: 2001:db8::3/64 Scope:Global"""


@pytest.mark.parametrize(
    ("parser", "text", "value"),
    [
        (parse.os_release, 'NAME="Alpine Linux"\nVERSION_ID=3.20', "Alpine Linux 3.20"),
        (parse.sw_vers, "ProductName:\t\tmacOS\nProductVersion:\t\t14.5", "macOS 14.5"),
        (parse.since_boot, "{ sec = 1000, usec = 5 } Thu Jan  1 00:16:40 1970\n1600", 600),
        (parse.load, "{ 1.50 1.25 1.00 }", (1.5, 1.25, 1.0)),
        (parse.cpu_percent, "cpu 10 0 10 80 0 0 0 0 0 0\ncpu 30 0 15 150 5 0 0 0 9 0", 25),
        (parse.cpuinfo, "processor\t: 0\nprocessor\t: 1\nModel\t\t: Raspberry Pi 4", Cpu(2, "Raspberry Pi 4")),
        (parse.sysctl_cpu, "8\nApple M2", Cpu(8, "Apple M2")),
        (parse.meminfo, "MemTotal: 9 kB\nMemFree: 1 kB\nBuffers: 1 kB\nCached: 2 kB", Memory(9 * K, 4 * K)),
        (parse.addresses, IFCONFIG, ("10.0.0.2", "10.0.0.3", "2001:db8::3")),
        (
            parse.disks,
            DF,
            (
                Disk("/dev/disk3s1s1", "/", 400 * K, 100 * K, 300 * K, 25),
                Disk("/dev/da1", "/Volumes/Old disk", 50 * K, 52 * K, 0, 104),
            ),
        ),
        (
            parse.nvidia_gpus,
            "0:01:00.0, 37, A100\n0:02:00.0, [N/A], T4",
            (Gpu("A100", "0:01:00.0", 37), Gpu("T4", "0:02:00.0")),
        ),
        (parse.nvidia_gpus, "NVIDIA-SMI has failed, as it couldn't reach the driver, sorry.", ()),
        (parse.pci_gpus, "00:01.0 ISA bridge: Intel\n00:02.0 3D controller: Matrox", (Gpu("Matrox", "00:02.0"),)),
        (parse.tasks, "PID NLWP\n1 1\n2 4", Tasks(2, 5)),
        (
            parse.systemd_units,
            "* a.service loaded failed failed A\nb.service not-found inactive dead b",
            (Service("a", "failed"),),
        ),
        (
            parse.openrc_services,
            "Runlevel: default\n sshd [  started  ]\n app [  crashed  ]",
            (Service("sshd", "running"), Service("app", "failed")),
        ),
        (
            parse.launchd_jobs,
            "PID\tStatus\tLabel\n-\t78\tcom.a\n-\t-9\tcom.b",
            (Service("com.a", "failed"), Service("com.b", "stopped")),
        ),
        (
            parse.processes,
            "PID USER RSS COMMAND\n 7 root 1.5m nginx: worker",
            (Process(7, "root", None, 1536 * K, "nginx: worker"),),
        ),
        (parse.ports, SS, (Port("tcp", "::", 22, "sshd", 7), Port("udp", "127.0.0.53%lo", 53))),
        (parse.ports, "tcp 0 0 :::22 :::* LISTEN 7/sshd: /usr/sbin", (Port("tcp", "::", 22, "sshd", 7),)),
        (parse.ports, BSD_NETSTAT, (Port("tcp", "*", 80), Port("udp", "::1", 123))),
    ],
)
def test_parsers(parser, text, value):
    assert parser(text) == value

"""Put a message of the day on some hosts, and report their disks.

python examples/roll_out.py servers.yaml 'web*'
"""

import asyncio
import sys

import longline


async def main(config_file: str, selector: str) -> int:
    async with longline.connect(config_file) as ssh:
        hosts = ssh.hosts(selector)
        try:
            written = await hosts.write("motd.txt", "Maintenance on Sunday.\n", mode=0o644)
        except longline.HostsFailed as failed:
            for name, error in failed.errors.items():
                print(f"{name}: {error.code}: {error.message}", file=sys.stderr)
            return 1
        for name, disk in (await hosts.run("df -P . | awk 'NR == 2 {print $5}'")).items():
            print(f"{name}: motd.txt {written[name].how}, disk {disk.stdout.strip()} full")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))

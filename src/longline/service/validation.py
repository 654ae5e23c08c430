"""The command that checks a file's new content."""

import re
from dataclasses import dataclass, replace

from longline.commands.command import Command
from longline.core.errors import InvalidArgument
from longline.files.scripts import word
from longline.service.action import Job
from longline.shell.quoting import quote, quote_path

_PLACE = re.compile(r"(?<!%)%s")
_TOKEN = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|%%s|%s""", re.DOTALL)
_PLAIN = re.compile(r"[\w@+=:,./~-]+")


@dataclass(frozen=True)
class Checker:
    template: str

    @property
    def takes_candidate(self) -> bool:
        """Otherwise it can only judge the file once that is live."""
        return _PLACE.search(self.template) is not None

    def foreseen(self, path: str) -> str:
        """What is judged before the candidate has a name: the command for the file itself."""
        return self._command(quote_path(path))

    async def objection(self, job: Job, candidate: bytes = b"") -> str:
        """Empty if the check passes. What it prints goes to the job's output."""
        try:
            text = self._command(quote(candidate.decode()))
        except UnicodeDecodeError:
            text = self._command(word(candidate))
        job.reconsider(replace(job.demand, commands=(text,)))
        command = Command(text, job.host.cwd, sudo=job.demand.sudo, templated=True, elevates=job.ruling.elevates)
        ending = await job.remote.runner.run(command, job.output)
        return "" if ending.code == 0 else f"signal {ending.signal}" if ending.signal else f"exit {ending.code}"

    def _command(self, path: str) -> str:
        """`path` is one quoted word, which it stays only where no other quoting is in force."""

        def fill(token: re.Match[str]) -> str:
            if not _PLACE.search(token[0]):
                return token[0].replace("%%s", "%s")
            alone = token[0] in ("%s", "'%s'", '"%s"')
            if not _PLAIN.fullmatch(path) and (not alone or re.search(r"[`#]|<<|\$'", token.string[: token.start()])):
                raise InvalidArgument(
                    "This path needs quoting, so %s must stand in validate as a plain word, outside other quotes.",
                    "Nothing was changed. To reach an inner shell, write: sh -c 'check \"$1\"' sh %s",
                )
            return path if alone else path.join(part.replace("%%s", "%s") for part in _PLACE.split(token[0]))

        return _TOKEN.sub(fill, self.template)

"""Reading all of a text file, for a program: it has no use for pages, and must never take one for the whole."""

from dataclasses import dataclass
from functools import partial

from longline.core.errors import InvalidArgument
from longline.files import failures
from longline.files.paths import show
from longline.service.action import Demand, Job
from longline.service.files import FileAction, ReadFile
from longline.service.writing import MAX_CONTENT_BYTES


@dataclass(frozen=True)
class ReadWhole(FileAction[str]):
    path: str

    def demand(self) -> Demand:
        return ReadFile(self.path, sudo=self.sudo).demand()

    async def act(self, job: Job) -> str:
        file = await job.files.locate(self.path, partial(job.check_path, write=False))
        failures.regular(file)
        most = min(job.host.max_read_bytes or MAX_CONTENT_BYTES, MAX_CONTENT_BYTES)
        if (data := await job.files.whole(file, most)) is None:
            raise InvalidArgument(f"{show(file.path)} has more than {most} bytes.", "Download it.")
        try:
            return data.decode()
        except UnicodeError:
            raise InvalidArgument(f"{show(file.path)} is not UTF-8 text.", "Download it.") from None

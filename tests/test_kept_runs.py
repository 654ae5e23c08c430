"""Which finished runs can still be read."""

import pytest

from longline.config.load import Sources, load_config
from longline.core.errors import IdNotFound
from longline.service import registry
from longline.service.commands import Execute
from longline.service.demand import Caller
from longline.service.door import Options, open_service
from tests.rig import write_config

ANN, BOB = Caller("test", owner="ann"), Caller("test", owner="bob")


@pytest.fixture
async def service(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "MAX_FINISHED_RUNS", 2)
    config = load_config(Sources(write_config(tmp_path / "servers.yaml", {"web": embedded.entry()})))
    async with open_service(config) as service:
        yield service


async def finished(service, caller):
    run = await service.start(caller, None, Execute("echo hi"), Options())
    await run.wait(None)
    return run


async def test_a_caller_pushes_out_only_its_own_runs(service):
    hers = await finished(service, ANN)
    his = [await finished(service, BOB) for _ in range(4)]
    assert service.registry.find(ANN, hers.id).parts[0].output.read(0, 10) == (0, b"hi\n")
    with pytest.raises(IdNotFound):
        service.registry.find(BOB, his[0].id)


async def test_the_runs_of_a_caller_who_left_go_in_time(service, monkeypatch):
    hers = await finished(service, ANN)
    monkeypatch.setattr(registry, "KEPT_S", 0)
    await finished(service, BOB)
    with pytest.raises(IdNotFound):
        service.registry.find(ANN, hers.id)


async def test_a_long_run_is_as_old_as_its_end(service, embedded):
    long = await service.start(ANN, None, Execute("until [ -e go ]; do sleep 0.02; done"), Options())
    for _ in range(3):
        await finished(service, ANN)
    (embedded.home / "go").touch()
    await long.wait(None)
    await finished(service, ANN)
    assert service.registry.find(ANN, long.id) is long

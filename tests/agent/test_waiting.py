"""A request that waits for its list, while the car and the ledger move on."""

import asyncio

import pytest
from msgspec.structs import replace

from agent.inputs.events import Recommend
from common.network import Access
from common.shell import MAX_WAITING_REQUESTS, Shell
from common.storage import open_storage
from common.zones import Atlas
from tests.agent.test_lists import READING, an_offer, listing, server_of
from tests.support.federation import Bench

PATIENT = Recommend(reading=READING, wait_s=60)


@pytest.fixture
def car(founding):
    return Bench(founding, "vehicle-01")


@pytest.fixture
def shell(car, tmp_path):
    with open_storage(tmp_path / "state.sqlite", car.federation.id, car.member) as storage:
        yield Shell(car.core, storage, Access({}, 60), lambda: car.now)


async def waiting(shell, request):
    task = asyncio.create_task(shell.answer(request))
    await asyncio.sleep(0)
    assert not task.done()
    return task


async def answer_after_a_list(car, shell, task):
    car.receive(server_of(car.core), listing((an_offer(car.founding, car.now),)))
    shell.flush()
    async with asyncio.timeout(30):
        return await task


async def test_it_is_answered_for_its_own_reading_and_leaves_a_newer_in_place(car, shell):
    task = await waiting(shell, PATIENT)
    shell.handle(newer := replace(READING, latitude=READING.latitude + 0.01))
    answer = await answer_after_a_list(car, shell, task)
    assert car.core.adviser.reading == newer
    assert shell.handle(Recommend()) != answer == shell.handle(Recommend(reading=READING))


async def test_it_waits_no_longer_than_its_reading_lasts(shell):
    async with asyncio.timeout(30):
        answer = await shell.answer(replace(PATIENT, reading=replace(READING, lifetime_s=0.01)))
    assert not answer.live


async def test_a_new_car_sends_for_its_list_once_the_ledger_has_named_stations(car, shell):
    context, read = car.core.context, car.federation
    context.federation = replace(read, atlas=Atlas())
    task = await waiting(shell, PATIENT)
    context.federation = read
    shell.advance()
    steps = shell.steps
    await asyncio.sleep(0)
    # The step that subscribes, and sets the alarm for a list that does not come.
    assert shell.steps == steps + 1
    answer = await answer_after_a_list(car, shell, task)
    assert (answer.live, len(answer.ranked)) == (True, 1)


async def test_only_so_many_wait_and_one_that_is_given_up_makes_room(car, shell):
    gone, *others = [await waiting(shell, PATIENT) for _ in range(MAX_WAITING_REQUESTS)]
    async with asyncio.timeout(30):
        assert not (await shell.answer(PATIENT)).live
    gone.cancel()
    await asyncio.wait([gone])
    assert (await answer_after_a_list(car, shell, await waiting(shell, PATIENT))).live
    assert all(each.live for each in await asyncio.gather(*others))

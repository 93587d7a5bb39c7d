"""Restoring an earlier state lifts no guard, wherever the later states hold it."""

import pytest

from reactiform import AppError, Options, UnsafeChangeError
from tests.support.cloud import Server, shop

PROTECTED = Options(protect=True)


async def lose_reply(ws, cloud, call, server):
    cloud.fail(call, ConnectionResetError(), "after")
    with pytest.raises(AppError):
        await ws.deploy(shop(server))


async def assert_still_protected(ws, serial):
    await ws.restore("shop", serial)
    with pytest.raises(UnsafeChangeError, match="protected"):
        await ws.destroy("shop")


async def test_that_of_a_record(ws, given):
    await given(Server("db"))
    serial = (await ws.state("shop")).serial
    await given(Server("db", PROTECTED))
    await assert_still_protected(ws, serial)


async def test_that_of_an_object_whose_create_was_interrupted_then(ws, cloud, given):
    await lose_reply(ws, cloud, "create db", Server("db"))
    serial = (await ws.state("shop")).serial
    await given(Server("db", PROTECTED))
    await assert_still_protected(ws, serial)


async def test_that_of_an_update_that_is_interrupted_now(ws, cloud, given):
    await given(Server("db", size=1))
    serial = (await ws.state("shop")).serial
    await lose_reply(ws, cloud, "update db", Server("db", PROTECTED, size=2))
    await assert_still_protected(ws, serial)


@pytest.mark.parametrize("is_lifted", [False, True])
async def test_that_of_an_object_that_was_let_go_unless_it_was_lifted_first(ws, cloud, given, is_lifted):
    await given(Server("db"))
    serial = (await ws.state("shop")).serial
    await given(Server("db", Options(retain_on_delete=True)))
    if is_lifted:
        await given(Server("db"))
        await ws.forget("shop", "db")
    else:
        await ws.deploy(shop(), allow_delete=True)
    await ws.restore("shop", serial)
    await ws.destroy("shop")
    assert len(cloud.objects) == (0 if is_lifted else 1)

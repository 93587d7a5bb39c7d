from reactiform import App, Plaintext, Stack, interpolate, secret
from tests.support.server_cloud import Cloud, Note, Server, shop


async def change(before, after):
    ws = Cloud().workspace(encryption=Plaintext())
    await ws.deploy(before)
    return await ws.plan(after)


async def test_a_plan_shows_actions_reasons_paths_and_unknowns():
    def app(image, *more):
        db = Server("db", image=image)
        return shop(db, Server("web", image="a", tags={"db": db.ip, "same": "unshown"}), more)

    text = str(await change(app("a", Note("old")), app("b", Note("new", value=1))))
    for part in ['-/+ replace server "db"', "# image", 'image: "a" -> "b"', 'tags.db: "10.0.0.1" -> (', "value = 1"]:
        assert part in text
    assert "unshown" not in text
    assert text.endswith('App "shop": 1 to create, 1 to update, 1 to replace, 1 to delete.')


async def test_no_change_is_one_line():
    assert str(await change(shop(Note("n")), shop(Note("n")))) == 'App "shop": no changes.'


async def test_secrets_are_masked_before_and_after():
    def app(password):
        url = interpolate("db://{}", secret(password))
        return shop(Server("db", image=url, tags=secret({password: "x"})), outputs={"url": url})

    plan = await change(app("hunter2"), app("hunter3"))
    assert "image: " in str(plan)
    assert "hunter" not in f"{plan} {plan!r} {plan.changes} {plan.output_changes}"


async def test_control_characters_are_spelt_out():
    odd = "\x1b[2J\r\n\u202eforged"
    plan = await Cloud().workspace().plan(App(odd, Stack(odd, Note(odd, value={odd: [odd]}), outputs={odd: odd})))
    lines = str(plan).split("\n")
    assert [line.split()[:1] for line in lines] == [["+"], ["value"], ["+"], [], ["Warning:"], ["App"]]
    assert all(line.isprintable() for line in lines)


async def test_what_long_texts_share_is_folded_away():
    text = str(await change(shop(Note("n", value="x" * 9999 + "old")), shop(Note("n", value="x" * 9999 + "new"))))
    assert 'xold" -> ..."x' in text
    assert len(text) < 600

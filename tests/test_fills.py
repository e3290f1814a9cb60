"""When apply fills the vault, and that nothing but speed depends on it."""

import json

import pytest

from provisioner import fills
from provisioner.apply import carry_out, propose
from provisioner.decoding import Decoder
from provisioner.owner_text import redact_text, restore_text
from provisioner.redaction import PlaceholderMap
from provisioner.running import run_steps
from provisioner.steps import FillVault
from tests.support.copies import copy_of, refreshed
from tests.support.provisioning import RULES, USER

CLIENT = {"mask": "token", "prefix": "Client", "exclude": ["N/A"]}


@pytest.fixture
def shop(world):
    world.db.users.insert_one(USER)
    world.write({"users": RULES})
    return world


@pytest.fixture
def large(shop, monkeypatch):
    """Every source counts as too large for a quick fill."""
    monkeypatch.setattr(fills, "QUICK_VALUES", 0)
    return shop


def vault(world):
    return world.db[world.profile.names.vault]


def token(world):
    return world.db.users_masked.find_one()["name"]


def leaves_the_vault(plan):
    return any("apply leaves it" in each for each in plan.advice)


def redacted(world, text):
    with world.workspace() as workspace:
        decoder, placeholders = Decoder(workspace), PlaceholderMap()
        hidden = redact_text(decoder, text, placeholders)
        assert restore_text(decoder, hidden, placeholders).text == text
        return hidden


def test_a_small_source_fills_the_vault_at_once(shop):
    assert not leaves_the_vault(shop.apply())
    assert vault(shop).count_documents({}) == 1


def test_apply_scans_a_large_source_only_when_asked(shop):
    if shop.admin.is_mongos:
        pytest.skip("mongos has no profiler")
    shop.db.users.insert_many({"_id": -n, "name": "Bo"} for n in range(fills.QUICK_VALUES))
    shop.db.command("profile", 1, filter={"docsExamined": {"$gt": fills.QUICK_VALUES // 2}})
    assert leaves_the_vault(shop.apply())
    assert (shop.db.system.profile.count_documents({}), vault(shop).count_documents({})) == (0, 0)
    assert not leaves_the_vault(shop.apply(refresh=True))
    assert shop.db.system.profile.count_documents({}) > 0
    assert vault(shop).count_documents({}) == 2


def test_plan_advises_a_refresh_until_there_has_been_one(large):
    large.apply()
    waiting = large.plan()
    assert (waiting.changes, waiting.steps, leaves_the_vault(waiting)) == ((), (), True)
    refreshed(large)
    assert not leaves_the_vault(large.plan())


def test_a_source_of_unknown_size_is_left_to_refresh(shop):
    shop.db.command("create", "recent", viewOn="users", pipeline=[])
    assert leaves_the_vault(shop.apply({"recent": RULES}))


def test_the_flags_decide_whatever_the_size(shop):
    for flag, entries in (("--no-refresh", 0), ("--refresh", 1)):
        report = json.loads(shop.run("apply", shop.file, flag, "--json").stdout)[0]
        assert (vault(shop).count_documents({}), len(report["advice"])) == (entries, 1 - entries)


def test_a_new_sequential_view_never_waits_for_its_numbers(large):
    large.write({"users": RULES}, tokenMode="sequential")
    for steps_expected in (True, False):
        assert bool(large.apply(refresh=False).steps) == steps_expected
        assert token(large) == "Client 1"


def test_free_text_never_waits_for_the_values_of_another_collection(large):
    large.db.notes.insert_one({"_id": 1, "body": f"Call {USER['name']}"})
    large.apply({"users": RULES, "notes": copy_of({"_id": "keep", "body": "text"})})
    assert large.agent.notes_masked.find_one()["body"] == f"Call {token(large)}"


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_new_key_never_leaves_the_old_tokens_listed(large, interrupted):
    large.apply(refresh=True)
    with large.workspace() as workspace:
        proposal = propose(workspace, rotate_key=True)
        if interrupted:
            early = tuple(step for step in proposal.plan.steps if not isinstance(step, FillVault))
            run_steps(workspace, early, proposal.survey.databases, lambda: None)
            proposal = propose(workspace)
        carry_out(workspace, proposal)
    listed = large.agent[large.profile.names.tokens].find()
    assert [f"Client_{each['label']}" for each in listed] == [token(large)]


def test_redact_gives_the_same_text_before_and_after_the_first_refresh(large):
    fields = {
        "_id": "keep",
        "name": CLIENT,
        "friends[].name": CLIENT,
        "work": {"mask": "email", "prefix": "Work", "keepDomain": True},
        "login": "drop",
        "handle": {"mask": "token", "prefix": "User", "linkTo": "login"},
        "nick": {"mask": "token", "prefix": "Nick", "linkTo": "_id"},
    }
    large.db.users.insert_many(
        [
            {"_id": 2, "name": "李明", "friends": [{"name": "Bo Wong"}], "work": "li@corp.example"},
            {"_id": 3, "name": "N/A", "login": "ace3", "handle": "Ace", "nick": "Deuce"},
            {"_id": 4, "name": "Gone", "closed": True},
        ]
    )
    large.apply({"users": {"where": {"closed": {"$ne": True}}, "fields": fields}})
    text = "Ira Rao, 问李明, Bo Wong, li@corp.example, ace3, Ace, Deuce, N/A, Gone, row 3"
    before = redacted(large, text)
    assert before.startswith(token(large)) and before.endswith("[TEXT_1], [TEXT_2], N/A, Gone, row 3")
    assert not [each for each in ("李明", "Bo Wong", "li@", "ace3") if each in before]
    refreshed(large)
    assert redacted(large, text) == before


def test_redact_knows_a_field_that_became_a_token_after_the_last_fill(large):
    large.apply(refresh=True)
    large.apply({"users": RULES | {"city": "token"}})
    assert redacted(large, USER["city"]) == large.db.users_masked.find_one()["city"]


def test_redact_does_not_trust_an_empty_vault_in_place_of_a_lost_one(large):
    large.apply(refresh=True)
    vault(large).drop()
    assert leaves_the_vault(large.apply()) and leaves_the_vault(large.plan())
    assert redacted(large, USER["name"]) == token(large)


def test_redact_hides_a_value_that_has_no_number_yet(shop):
    shop.apply({"users": RULES}, tokenMode="sequential")
    shop.db.users.insert_one({"name": "Bo Wong"})
    with shop.workspace() as workspace:
        carry_out(workspace, propose(workspace, rotate_key=True, refresh=False))
    assert redacted(shop, f"{USER['name']}, Bo Wong") == "Client 1, [TEXT_1]"

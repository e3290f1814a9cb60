"""Planning from which sources apply fills the vault, and which it leaves to `refresh`."""

from collections.abc import Iterator

from provisioner.state import Key
from provisioner.steps import FillVault
from provisioner.survey import Survey
from provisioner.targets import TargetPlan

# About five seconds of filling. Making one mapping's views takes the time of a few hundred values.
QUICK_VALUES = 50_000
_VALUES_PER_MAPPING = 250


def plan_fills(
    survey: Survey, key: Key, targets: list[TargetPlan], refresh: bool | None
) -> tuple[list[FillVault], list[str]]:
    """The fills to run, and advice on the others. `refresh` is None unless the DBA has chosen."""
    fills = list(_due(survey, key, targets))
    can_wait = [fill for fill in fills if not fill.required]
    if refresh is None:
        refresh = _are_quick(survey, can_wait) or _follow_a_new_key(survey, can_wait, key)
    if refresh or not can_wait:
        return fills, []
    return [fill for fill in fills if fill.required], [_left_to_refresh(can_wait)]


def _due(survey: Survey, key: Key, targets: list[TargetPlan]) -> Iterator[FillVault]:
    scrubbing = any(target.masker.scrubs_text and target.steps for target in targets)
    for target in (each for each in targets if each.masker.mapped.token_fields):
        masker, mapped = target.masker, target.masker.mapped
        required = scrubbing or (
            masker.looks_up_tokens and bool(target.steps or not survey.has_vault(mapped))
        )
        if required or masker.looks_up_tokens or not survey.is_filled(mapped, key):
            yield FillVault(f"fill the vault from {mapped.source}", masker, required)


def _are_quick(survey: Survey, fills: list[FillVault]) -> bool:
    mappings = [fill.masker.mapped for fill in fills]
    # A source that is a view or a time series could be counted only by reading it.
    values = sum(survey.sizes.get(each.source, QUICK_VALUES) * len(each.token_fields) for each in mappings)
    return values + _VALUES_PER_MAPPING * len(survey.profile.generated) < QUICK_VALUES


def _follow_a_new_key(survey: Survey, fills: list[FillVault], key: Key) -> bool:
    """Until it is filled again, the vault lists the tokens of the old key, which may have leaked."""
    records = (survey.records.get(fill.masker.mapped.target) for fill in fills)
    return survey.key not in (None, key) or any(each and each.filled_under_another(key) for each in records)


def _left_to_refresh(fills: list[FillVault]) -> str:
    masker = fills[0].masker
    sources = str(masker.mapped.source) if len(fills) == 1 else f"{len(fills)} sources"
    meanwhile = (
        'new values show as "?"'
        if masker.looks_up_tokens
        else "a filter or join on a token scans its source, as do `decode` and `redact`"
    )
    return (
        f"filling the vault reads all of {sources}, so apply leaves it; "
        f"run `refresh` or `apply --refresh`. Until then {meanwhile}"
    )

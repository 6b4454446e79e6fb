"""Checks on the system's clock, and on the certificate that it dates."""

import time

from agent.clock import STEP_S
from cloudletchain.doctor.peers import Survey
from common.context import Context
from common.findings import Finding
from common.pki import Credential
from common.renewal import RENEW_WITH_SHARE_LEFT
from common.schedule import DAY_S
from common.wire import CLOCK_SKEW_S

SET_THE_CLOCK = "Run `timedatectl set-ntp true`. A board that is often offline needs an RTC or GPS."


def _date(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))


def check_certificate(credential: Credential, context: Context) -> Finding:
    left_s, until = credential.expires_at - context.now, _date(credential.expires_at)
    if left_s <= 0:
        remedy = (
            f"If it is now {_date(context.now)}, have the operator run "
            f"`invite --renew {context.identity.id}`, and `enrol` into this folder with that token."
        )
        return Finding("certificate", "failed", f"it expired at {until}", remedy)
    if left_s < RENEW_WITH_SHARE_LEFT / 2 * context.federation.certificate_lifetime_s:
        detail = f"its renewal is long overdue, and it expires in {left_s / DAY_S:.0f} days"
        remedy = "Leave the daemon running and online for a few minutes, and it renews itself."
        return Finding("certificate", "warning", detail, remedy)
    return Finding("certificate", "ok", f"valid until {until}")


def _against_heartbeats(leads_s: dict[str, float], tick_s: float) -> Finding:
    """By the newest, since that of a cloudlet which has stopped is old. It may be a tick old."""
    cloudlet = max(leads_s, key=leads_s.__getitem__)
    lead_s = leads_s[cloudlet]
    error_s = max(lead_s, -lead_s - tick_s)
    if error_s < CLOCK_SKEW_S / 2:
        return Finding("clock", "ok", f"it agrees with that of {cloudlet}")
    detail = f"it is {error_s:,.0f} s {'behind' if lead_s > 0 else 'ahead of'} that of {cloudlet}"
    return Finding(
        "clock", "warning" if error_s < CLOCK_SKEW_S else "failed", detail, SET_THE_CLOCK
    )


def check_clock(credential: Credential, context: Context, survey: Survey) -> Finding:
    """With no heartbeat to go by, it can only be shown to be behind."""
    if survey.heartbeat_leads_s:
        return _against_heartbeats(survey.heartbeat_leads_s, context.federation.schedule.tick_s)
    now, founded_at = time.time(), context.federation.schedule.starts_at
    last_known = context.state.table("clock", float).get("last_known", 0.0)
    passed = {
        "the federation's founding": founded_at - CLOCK_SKEW_S,
        "its certificate's start": credential.certificate.not_valid_before_utc.timestamp(),
        "the time that the agent last knew": last_known - STEP_S,
    }
    for cloudlet, lead_s in survey.notice_leads_s.items():
        passed[f"a message that {cloudlet} has signed"] = now + lead_s - CLOCK_SKEW_S
    event = max(passed, key=passed.__getitem__)
    if now < passed[event]:
        return Finding("clock", "failed", f"it says {_date(now)}, before {event}", SET_THE_CLOCK)
    return Finding("clock", "ok", f"it says {_date(now)}; no cloudlet was heard to compare with")

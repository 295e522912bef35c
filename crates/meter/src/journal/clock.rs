//! The ledger's time. Objects' timestamps are by the API server's clock, so where this machine's
//! differs from that, the API server's counts.

use tenantry_controller::Ping;
use tenantry_ledger::GapReason;

/// In seconds. The meter wakes every second; after a longer pause, the changes that it reads are old.
const STALL: i64 = 5;
/// How long it then reads them before the gap ends.
const CATCH_UP: i64 = 3;
/// Clocks that differ by no more than this count as the same.
const TOLERANCE: i64 = 5;

/// A moment by two of this machine's clocks, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub wall: i64,
    /// By the clock that nobody sets.
    pub uptime: i64,
}

pub(super) struct Clock {
    last: Moment,
    /// What the API server's clock is ahead by.
    offset: i64,
    /// Whether the API server has answered since the start, or since the last pause or jump.
    is_confirmed: bool,
    is_cut_off: bool,
    catching_up_until: i64,
}

impl Clock {
    pub(super) fn new(start: Moment) -> Self {
        Self {
            last: start,
            offset: 0,
            is_confirmed: false,
            is_cut_off: false,
            catching_up_until: start.uptime,
        }
    }

    pub(super) fn now(&self) -> i64 {
        self.last.wall + self.offset
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// Whether the time is right, and what the watches have delivered is of this time.
    pub(super) fn is_steady(&self) -> bool {
        self.is_confirmed && self.last.uptime >= self.catching_up_until
    }

    /// Returns why the time since the last call is a gap, if it is one.
    pub(super) fn wake(&mut self, now: Moment) -> Option<GapReason> {
        let before = std::mem::replace(&mut self.last, now);
        let passed = now.uptime - before.uptime;
        let reason = if passed < 0 || (now.wall - before.wall - passed).abs() > TOLERANCE {
            GapReason::ClockJumped
        } else if passed > STALL {
            GapReason::OperatorStalled
        } else {
            return None;
        };
        (self.is_confirmed, self.catching_up_until) = (false, now.uptime + CATCH_UP);
        Some(reason)
    }

    /// Returns a reason if the ping shows that the time has been wrong.
    pub(super) fn ping(&mut self, ping: Ping) -> Option<GapReason> {
        if std::mem::replace(&mut self.is_cut_off, !ping.is_answered) && ping.is_answered {
            self.catching_up_until = self.last.uptime + CATCH_UP;
        }
        let (sent, received) = (ping.sent.as_second(), self.last.wall);
        // One that was under way during a pause or a jump says nothing of the present.
        let is_fresh = (0..=Ping::TIMEOUT.as_secs().cast_signed()).contains(&(received - sent));
        if !ping.is_answered || !is_fresh {
            return None;
        }
        self.is_confirmed = true;
        let server = ping.server_time?.as_second();
        let possible = server - received - TOLERANCE..=server - sent + TOLERANCE;
        if possible.contains(&self.offset) {
            return None;
        }
        self.offset = if possible.contains(&0) { 0 } else { server - received };
        tracing::warn!(
            seconds = self.offset,
            "the ledger follows the API server's clock, which is ahead by this much"
        );
        Some(GapReason::ClockJumped)
    }
}

//! Exponential back-off.

use std::time::Duration;

/// A wait that doubles with each failure, up to a cap.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub cap: Duration,
}

impl Backoff {
    /// The wait after this many failures in a row.
    pub fn after(self, failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.cap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap() {
        let backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(5) };
        assert_eq!([1, 2, 3, 4, u32::MAX].map(|n| backoff.after(n).as_secs()), [1, 2, 4, 5, 5]);
    }
}

//! What the listener and a request's handler know of one connection.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone)]
pub struct Connection {
    peer: IpAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    last_progress: Instant,
    reservations: usize,
}

/// While it lives, its connection is not closed to make room for another.
pub struct Reservation(Connection);

impl Connection {
    pub(super) fn new(peer: IpAddr) -> Self {
        let state = State { last_progress: Instant::now(), reservations: 0 };
        Self { peer, state: Arc::new(Mutex::new(state)) }
    }

    pub fn peer(&self) -> IpAddr {
        self.peer
    }

    /// For a request whose sender is known, and is within its limit.
    pub fn reserve(&self) -> Reservation {
        self.state().reservations += 1;
        Reservation(self.clone())
    }

    /// A handler that streams calls this for each piece, or the connection counts as stalled.
    pub fn made_progress(&self) {
        self.state().last_progress = Instant::now();
    }

    /// Ends once there has been no progress for this long.
    pub async fn stalled(&self, timeout: Duration) {
        let deadline = || self.state().last_progress + timeout;
        while Instant::now() < deadline() {
            tokio::time::sleep_until(deadline()).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.state().reservations -= 1;
    }
}

/// Which connection to close for a new one: of the address that has the most without a
/// reservation, the one that has been silent longest.
pub(super) fn least_needed<'a, K>(
    connections: impl Iterator<Item = (K, &'a Connection)>,
) -> Option<K> {
    let unreserved: Vec<_> =
        connections.filter(|(_, connection)| connection.state().reservations == 0).collect();
    let mut by_peer = HashMap::<IpAddr, usize>::new();
    for (_, connection) in &unreserved {
        *by_peer.entry(connection.peer).or_default() += 1;
    }
    let chosen = unreserved.into_iter().max_by_key(|(_, connection)| {
        (by_peer[&connection.peer], std::cmp::Reverse(connection.state().last_progress))
    });
    chosen.map(|(key, _)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_made_at_the_cost_of_the_address_with_the_most_idle_connections() {
        let connections = [1, 2, 2, 2].map(|host| Connection::new([192, 0, 2, host].into()));
        for (age, connection) in (1..=4).rev().zip(&connections) {
            connection.state().last_progress -= Duration::from_secs(age);
        }
        let choose = || least_needed(connections.iter().enumerate());
        assert_eq!(choose(), Some(1));
        let upload = connections[1].reserve();
        assert_eq!(choose(), Some(2));
        let all: Vec<_> = connections.iter().map(Connection::reserve).collect();
        assert_eq!(choose(), None);
        drop((upload, all));
        assert_eq!(choose(), Some(1));
    }
}

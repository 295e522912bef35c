//! Stopping a client at a chosen request, to kill it there or to let another overtake it.

use std::sync::{Arc, Condvar, Mutex};

use crate::mutex::lock;
use crate::{Reply, Request, wait};

#[derive(Default)]
struct State {
    waiting: usize,
    is_released: bool,
}

/// Dropping it sends the replies.
pub struct Hold(Arc<(Mutex<State>, Condvar)>);

pub(super) fn new(
    count: usize,
    is_held: impl Fn(&Request) -> bool,
) -> (Hold, impl Fn(&Request, &dyn Fn() -> Reply) -> Reply) {
    let shared = Arc::<(Mutex<State>, Condvar)>::default();
    let hold = Hold(shared.clone());
    let fault = move |request: &Request, serve: &dyn Fn() -> Reply| {
        let (reply, mut state) = (serve(), lock(&shared.0));
        if state.waiting < count && is_held(request) {
            state.waiting += 1;
            drop(shared.1.wait_while(state, |state| !state.is_released));
        }
        reply
    };
    (hold, fault)
}

impl Hold {
    /// Waits until this many clients wait for their reply.
    #[track_caller]
    pub fn until_waiting(&self, clients: usize) -> anyhow::Result<()> {
        wait::for_value(clients, || Ok(lock(&self.0.0).waiting))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        lock(&self.0.0).is_released = true;
        self.0.1.notify_all();
    }
}

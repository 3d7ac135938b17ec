use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

/// Wakes one thread or task. librdkafka rings it with locks held, so it takes none but its own.
#[derive(Default)]
pub(crate) struct Bell {
    state: Mutex<State>,
    rung: Condvar,
}

#[derive(Default)]
struct State {
    has_rung: bool,
    task: Option<Waker>,
}

impl Bell {
    pub(crate) fn ring(&self) {
        let task = {
            let mut state = self.state.lock();
            state.has_rung = true;
            state.task.take()
        };
        self.rung.notify_one();
        task.into_iter().for_each(Waker::wake);
    }

    /// Returns once it has rung since the last wait, or at the deadline.
    pub(crate) fn wait(&self, deadline: Instant) {
        let mut state = self.state.lock();
        self.rung.wait_while_until(&mut state, |state| !state.has_rung, deadline);
        state.has_rung = false;
    }

    pub(crate) fn wake_on_ring(&self, task: &Waker) {
        self.state.lock().task = Some(task.clone());
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

//! Progress that can also be read, so that a starting worker can report it.

use std::sync::{Arc, Mutex, Weak};

use tenfold_common::api::Startup;
use tenfold_engine::{Progress, Step};

use super::Stderr;

/// Shows steps as [`Stderr`] does, and remembers those that are under way.
#[derive(Default)]
pub struct Watched(Mutex<Vec<Weak<State>>>);

struct State {
    label: String,
    /// How much is done, and of what total.
    counts: Mutex<Option<(u64, u64)>>,
}

struct WatchedStep {
    shown: Box<dyn Step>,
    state: Arc<State>,
}

impl Watched {
    /// The step under way that has the most left to do, or else the latest.
    pub fn current(&self) -> Startup {
        let steps = self.0.lock().expect("no holder panics");
        let read = |step: Arc<State>| {
            let counts = *step.counts.lock().expect("no holder panics");
            let left = counts.map(|(done, total)| total.saturating_sub(done));
            let percent = counts.and_then(|(done, total)| (100 * done).checked_div(total));
            (left, Startup::new(&step.label, percent.map(|it| it as u8)))
        };
        let running = steps.iter().filter_map(Weak::upgrade).map(read);
        let longest = running.max_by_key(|(left, _)| *left);
        longest.map_or_else(|| Startup::new("getting ready", None), |(_, step)| step)
    }
}

impl Progress for Watched {
    fn start(&self, label: &str) -> Box<dyn Step> {
        let state = Arc::new(State {
            label: label.to_owned(),
            counts: Mutex::default(),
        });
        let mut steps = self.0.lock().expect("no holder panics");
        steps.push(Arc::downgrade(&state));
        let shown = Stderr.start(label);
        Box::new(WatchedStep { shown, state })
    }
}

impl WatchedStep {
    fn note(&self, done: u64, total: Option<u64>) {
        *self.state.counts.lock().expect("no holder panics") = total.map(|total| (done, total));
    }
}

impl Step for WatchedStep {
    fn items(&self, done: u64, total: u64) {
        self.shown.items(done, total);
        self.note(done, Some(total));
    }

    fn bytes(&self, done: u64, total: Option<u64>) {
        self.shown.bytes(done, total);
        self.note(done, total);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_with_the_most_left_is_reported_until_it_ends() {
        let watched = Watched::default();
        let current = || watched.current().to_string();
        let [fetching, recording] = ["fetching", "recording"].map(|it| watched.start(it));
        fetching.bytes(30, Some(120));
        assert_eq!(current(), "fetching, 25%");
        drop(fetching);
        assert_eq!(current(), "recording");
        drop(recording);
        assert_eq!(current(), "getting ready");
    }
}

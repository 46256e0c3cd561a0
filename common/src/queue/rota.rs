//! The order in which a worker looks at its lanes.

use std::cmp::Reverse;

use super::Lane;
use crate::ids::CircuitId;

/// Strict priority, except that no lane is passed over for ever.
#[derive(Clone, Debug)]
pub struct Rota {
    /// Each lane in the order to look at it, with the takes since it was last looked at.
    lanes: Vec<(Lane, u32)>,
}

impl Rota {
    /// A lane that was passed over this many times in a row gets the next look.
    pub const PATIENCE: u32 = 32;

    /// A rota over every lane of `circuits`.
    pub fn new(circuits: &[CircuitId]) -> Self {
        let lanes = Lane::all(circuits).into_iter().map(|lane| (lane, 0));
        Self {
            lanes: lanes.collect(),
        }
    }

    /// The lanes, in the order for the next take.
    pub fn order(&self) -> Vec<Lane> {
        self.lanes.iter().map(|(lane, _)| lane.clone()).collect()
    }

    /// Notes that a message came from `source`, so that the lanes before it were empty.
    pub fn took(&mut self, source: &Lane) {
        let Some(place) = self.lanes.iter().position(|(lane, _)| lane == source) else {
            return;
        };
        for (index, (_, passed)) in self.lanes.iter_mut().enumerate() {
            *passed = if index <= place { 0 } else { *passed + 1 };
        }
        self.lanes.sort_by_key(|(lane, passed)| {
            let overdue = passed.saturating_sub(Self::PATIENCE - 1);
            Reverse((overdue, lane.priority, *passed))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Priority;

    /// The lanes that `count` takes come from, when only those that are `full` have messages.
    fn takes(rota: &mut Rota, count: usize, full: impl Fn(&Lane) -> bool) -> Vec<Lane> {
        let take = |_| {
            let lane = rota.order().into_iter().find(&full).unwrap();
            rota.took(&lane);
            lane
        };
        (0..count).map(take).collect()
    }

    #[test]
    fn urgent_work_overtakes_a_backlog_at_once() {
        let mut rota = Rota::new(&["a".parse().unwrap()]);
        takes(&mut rota, 100, |lane| lane.priority == Priority::Normal);
        let urgent = takes(&mut rota, 10, |lane| lane.priority >= Priority::Normal);
        assert!(urgent.iter().all(|l| l.priority == Priority::Critical));
    }

    #[test]
    fn no_lane_starves_and_circuits_take_turns() {
        let circuits = ["a".parse().unwrap(), "b".parse().unwrap()];
        let taken = takes(&mut Rota::new(&circuits), 400, |_| true);
        assert_ne!(taken[0].circuit, taken[1].circuit);
        for window in taken.windows(Rota::PATIENCE as usize + 8) {
            assert!(Lane::all(&circuits).iter().all(|l| window.contains(l)));
        }
    }
}

//! Finds the key group whose first timer is the earliest.

use crate::roles::GROUPS;

/// A tree of winners: node 1 is the root, and each group has a leaf from node `GROUPS` on.
pub(super) struct Tournament {
    nodes: Vec<(u128, u16)>,
}

impl Tournament {
    /// Loses to every timer.
    const EMPTY: u128 = u128::MAX;

    pub(super) fn new() -> Self {
        Self { nodes: vec![(Self::EMPTY, 0); 2 * GROUPS] }
    }

    pub(super) fn set(&mut self, group: u16, first: Option<u128>) {
        let mut node = GROUPS + usize::from(group);
        let mut winner = (first.unwrap_or(Self::EMPTY), group);
        while node > 1 {
            self.nodes[node] = winner;
            let rival = self.nodes[node ^ 1];
            winner = std::hint::select_unpredictable(rival.0 < winner.0, rival, winner);
            node /= 2;
        }
        self.nodes[1] = winner;
    }

    pub(super) fn winner(&self) -> Option<(u128, u16)> {
        Some(self.nodes[1]).filter(|&(first, _)| first != Self::EMPTY)
    }
}

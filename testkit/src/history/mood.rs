//! What a history favours for a while.

use super::{Choices, IDS, KeyspaceId, Profile};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Put,
    Merge,
    Delete,
    DeleteRange,
    Burst,
    Batch,
    Update,
    UpdateMany,
    MergeMany,
    AdvanceClock,
    NextCount,
    DropKeyspace,
    RenameKeyspace,
    Get,
    GetMany,
    Scan,
    OpenCursor,
    StepCursor,
    Poll,
    Snapshot,
    ReadSnapshot,
    Seal,
    Step,
    Flush,
    Maintain,
    Sync,
    Checkpoint,
    Reopen,
    Restore,
    Rescale,
    Select,
}

/// Each kind's usual weight, and its weight in a history for crashes.
const WEIGHTS: [(Kind, usize, usize); 31] = [
    (Kind::Put, 60, 40),
    (Kind::Merge, 40, 40),
    (Kind::Delete, 20, 10),
    (Kind::DeleteRange, 8, 8),
    (Kind::Burst, 12, 12),
    (Kind::Batch, 10, 20),
    (Kind::Update, 30, 20),
    (Kind::UpdateMany, 6, 0),
    (Kind::MergeMany, 8, 0),
    (Kind::AdvanceClock, 15, 10),
    (Kind::NextCount, 3, 6),
    (Kind::DropKeyspace, 1, 2),
    (Kind::RenameKeyspace, 1, 2),
    (Kind::Get, 40, 5),
    (Kind::GetMany, 8, 1),
    (Kind::Scan, 25, 5),
    (Kind::OpenCursor, 5, 0),
    (Kind::StepCursor, 25, 0),
    (Kind::Poll, 50, 20),
    (Kind::Snapshot, 6, 4),
    (Kind::ReadSnapshot, 8, 2),
    (Kind::Seal, 6, 10),
    (Kind::Step, 20, 25),
    (Kind::Flush, 3, 5),
    (Kind::Maintain, 2, 4),
    (Kind::Sync, 2, 20),
    (Kind::Checkpoint, 3, 20),
    (Kind::Reopen, 2, 0),
    (Kind::Restore, 1, 0),
    (Kind::Rescale, 2, 0),
    (Kind::Select, 5, 0),
];

#[derive(Debug)]
pub(super) struct Mood {
    pub(super) id: KeyspaceId,
    pub(super) value_len: usize,
    pub(super) expiring_quarters: usize,
    pub(super) prefix_len: usize,
    pub(super) has_giants: bool,
    weights: [usize; WEIGHTS.len()],
    steps_left: usize,
    /// Key numbers come from a window of `span` that starts at `base` and moves by `drift` a key.
    base: usize,
    span: usize,
    drift: isize,
}

impl Mood {
    pub(super) fn draw(choices: &mut Choices<'_>, profile: &Profile) -> Mood {
        let mut weights = WEIGHTS.map(|(_, usual, for_crashes)| {
            choices.pick(&[1, 1, 0, 3]) * if profile.for_crashes { for_crashes } else { usual }
        });
        weights[0] += 1;
        Mood {
            id: choices.below(IDS),
            value_len: choices.pick(&[8, 0, 8, 20, 20, 60, 300, 6000]),
            expiring_quarters: choices.pick(&[0, 0, 1, 2, 4]),
            prefix_len: choices.pick(&[2, 2, 2, 2, 0, 1, 4]),
            has_giants: choices.one_in(6),
            weights,
            steps_left: choices.pick(&[20, 40, 100]).min(profile.steps / 4 + 1),
            base: if choices.one_in(2) { choices.below(profile.keys) } else { 0 },
            span: if choices.one_in(2) { profile.keys } else { choices.size(profile.keys) },
            drift: choices.pick(&[0, 0, 1, -1]),
        }
    }

    pub(super) fn has_passed(&self) -> bool {
        self.steps_left == 0
    }

    pub(super) fn kind(&mut self, choices: &mut Choices<'_>) -> Kind {
        self.steps_left -= 1;
        let mut ticket = choices.below(self.weights.iter().sum());
        let mut index = 0;
        while let Some(rest) = ticket.checked_sub(self.weights[index]) {
            (ticket, index) = (rest, index + 1);
        }
        WEIGHTS[index].0
    }

    pub(super) fn key_number(&mut self, choices: &mut Choices<'_>) -> usize {
        self.base = self.base.wrapping_add_signed(self.drift);
        self.base.wrapping_add(choices.below(self.span))
    }
}

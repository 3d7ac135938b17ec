//! How large tables, files and turns should be. All of it scales with the write buffer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Policy;
use crate::read::{Layer, View};
use crate::tree::{Run, Version};

/// A table ends at most a sixth and one block after this, so that its entries start within 32 bits.
pub(crate) const MOST_TABLE_LEN: u64 = 256 << 20;

impl Policy {
    /// For a merge of `bytes`.
    pub(crate) fn table_len(self, bytes: u64) -> u64 {
        const LEAST_TABLE_LEN: u64 = 8 << 10;
        const MOST_STEPS: u64 = 64;
        (bytes / MOST_STEPS).max(self.write_buffer).clamp(LEAST_TABLE_LEN, MOST_TABLE_LEN)
    }

    /// The input of all merges in one turn. Each turn looks at every keyspace, so it must do as much.
    pub(super) fn turn_len(self, version: &Version) -> u64 {
        self.table_len(0).max(version.len() as u64 * (16 << 10))
    }

    /// The tables of a flush or merge with no more input than this go to a shared file.
    pub(super) fn most_shared_len(self) -> u64 {
        (self.write_buffer / 2).min(4 << 20)
    }

    /// Samples stay in memory, so thousands of small tables must do with a few each.
    pub(super) fn least_sample_stride(self) -> u64 {
        (self.write_buffer / 128).clamp(512, 32 << 10)
    }

    /// The runs that keep a mostly dead file alive, or that lie in many small files.
    pub(super) fn runs_to_move(self, version: &Version) -> Vec<(u32, &Arc<Run>)> {
        const MOST_SMALL_FILES: usize = 32;
        let runs =
            version.iter().flat_map(|(&id, tree)| tree.runs.iter().map(move |run| (id, run)));
        // For each file, the length of its live tables, and the size of the runs that they are of.
        let mut files = BTreeMap::<_, (u64, u64)>::new();
        for (_, run) in runs.clone() {
            for table in &run.tables {
                let (live, bytes) = files.entry(table.physical.file()).or_default();
                *live = live.saturating_add(table.physical.metadata().len());
                *bytes = bytes.saturating_add(run.bytes);
            }
        }
        let is_small = |bytes: u64| bytes < self.most_shared_len() / 16;
        let has_many =
            files.values().filter(|(_, bytes)| is_small(*bytes)).count() > MOST_SMALL_FILES;
        files.retain(|file, (live, bytes)| *live < file.len / 2 || has_many && is_small(*bytes));
        runs.filter(|(_, run)| run.tables.iter().any(|it| files.contains_key(&it.physical.file())))
            .collect()
    }

    /// A range delete that hides no more keys is written as deletes of them. None if the input has
    /// few range deletes, or is a queue, whose tables are dropped whole once they are under them.
    pub(super) fn most_deleted_keys(self, input: View<'_>) -> Option<usize> {
        let range_deletes: u64 =
            input.each_layer().map(Layer::range_delete_memory).fold(0, u64::saturating_add);
        (range_deletes > self.write_buffer / 256 && !input.header.definition.access.is_queue())
            .then(|| (self.write_buffer as usize >> 12).clamp(2, 256))
    }
}

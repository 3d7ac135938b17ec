//! Tallies and lists through RocksDB's merge operator.

use std::path::Path;

use anyhow::Result;
use rocksdb::MergeOperands;

use super::database::Database;
use super::settings::Settings;
use crate::contestants::peer::{OrderedStore, decode_tally, encode_tally, stored_key};
use crate::roles::{Element, Lists, Store, Tallies, Tally};

struct Merging(Database);

pub(super) fn tallies(dir: &Path, settings: Settings) -> Result<Box<dyn Tallies>> {
    let mut options = settings.options()?;
    options.set_merge_operator_associative("tally", add_up);
    // Otherwise a get folds every operand since the last flush.
    options.set_max_successive_merges(2);
    Ok(Box::new(Merging(Database::open_with(dir, settings, options)?)))
}

/// With the operator that Flink's lists use, which is built in.
pub(super) fn lists(dir: &Path, settings: Settings) -> Result<Box<dyn Lists>> {
    let appending = "merge_operator={id=StringAppendTESTOperator;delimiter=}";
    let options = settings.options()?.get_options_from_string(appending)?;
    Ok(Box::new(Merging(Database::open_with(dir, settings, options)?)))
}

fn add_up(_key: &[u8], base: Option<&[u8]>, operands: &MergeOperands) -> Option<Vec<u8>> {
    let mut parts = base.into_iter().chain(operands).map(decode_tally);
    let total = parts.try_fold(Tally::default(), |total, part| Some(total.plus(part.ok()?)))?;
    Some(encode_tally(total).to_vec())
}

impl Store for Merging {
    fn settle(&mut self) -> Result<()> {
        self.0.settle()
    }

    fn rest(&mut self) -> Result<()> {
        self.0.rest()
    }
}

impl Tallies for Merging {
    /// It must still get, since the caller needs the result.
    fn add(&mut self, key: u64, amount: u64) -> Result<Tally> {
        self.0.merge(&stored_key(key), &encode_tally(Tally::of(amount)))?;
        self.0.get(&stored_key(key), decode_tally)?
    }
}

impl Lists for Merging {
    fn push(&mut self, key: u64, element: &Element) -> Result<()> {
        self.0.merge(&stored_key(key), element)
    }

    fn take(&mut self, key: u64, visit: &mut dyn FnMut(&Element)) -> Result<()> {
        self.0.get(&stored_key(key), |list| list.as_chunks().0.iter().for_each(visit))?;
        self.0.delete(&stored_key(key))
    }
}

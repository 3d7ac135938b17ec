//! The live entries of a range.

use super::cleanup::Cleanups;
use super::prefix::{Holder, Listed, Stretch};
use super::{Entry, Merger, View};
use crate::error::{Error, Result};
use crate::key::KeyRange;
use crate::value::{Kind, MergeBuffer};

/// Entries in key order or in reverse, borrowed from where they are stored.
///
/// It borrows its store or snapshot. To write between steps, use a [`Cursor`](crate::Cursor).
///
/// ```
/// use slackwater_engine::{Access, KeyRange, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let cities = store.keyspace("cities", Access::Point)?;
/// for key in ["no/oslo", "fr/paris", "fr/lyon"] {
///     store.put(cities, key.as_bytes(), b"")?;
/// }
/// let mut french = store.scan(cities, KeyRange::prefix(b"fr/"))?;
/// assert_eq!(french.next()?.map(|entry| entry.key), Some(&b"fr/lyon"[..]));
/// assert_eq!(french.next()?.map(|entry| entry.key), Some(&b"fr/paris"[..]));
/// assert_eq!(french.next()?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Scan<'a> {
    view: View<'a>,
    walk: Walk<'a>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a short scan must not allocate")]
enum Walk<'a> {
    Empty,
    Table(Stretch<'a>),
    Memtable(Listed<'a>),
    Merged(Box<Merged<'a>>),
}

impl<'a> Scan<'a> {
    #[inline(always)]
    pub(crate) fn new(
        view: View<'a>,
        range: KeyRange,
        reverse: bool,
        cleanups: Cleanups<'a>,
    ) -> Result<Self> {
        Self::of(view.holder_of(&range, None)?, view, range, reverse, cleanups)
    }

    /// Shows the entries under `prefix`.
    #[inline(always)]
    pub(crate) fn for_each<E: From<Error>>(
        view: View<'a>,
        prefix: &[u8],
        cleanups: Cleanups<'a>,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        // The rest is set up while the indexes are on their way.
        let hash = view.prefetch_prefix(prefix);
        let range = KeyRange::prefix(prefix);
        match view.holder_of(&range, Some(hash))? {
            Holder::Nobody => {}
            Holder::Table(stretch) => {
                let mut stretch = stretch.within(&range)?;
                while let Some(entry) = stretch.next(&view)? {
                    visit(entry)?;
                }
            }
            holder => {
                let mut scan = Self::of(holder, view, range, false, cleanups)?;
                while let Some(entry) = scan.next()? {
                    visit(entry)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn of(
        holder: Holder<'a>,
        view: View<'a>,
        range: KeyRange,
        reverse: bool,
        cleanups: Cleanups<'a>,
    ) -> Result<Self> {
        let walk = match holder {
            Holder::Nobody => Walk::Empty,
            Holder::Table(stretch) if !reverse => Walk::Table(stretch.within(&range)?),
            Holder::Memtable(memtable) => {
                Walk::Memtable(Listed::new(memtable, range, reverse, cleanups))
            }
            _ => Walk::Merged(Merged::new(Merger::new(view, range, reverse)?, cleanups)),
        };
        Ok(Self { view, walk })
    }

    /// The next entry, or `None` at the end. After an error, every call gives that error.
    #[expect(clippy::should_implement_trait, reason = "an entry borrows from the scan")]
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Entry<'_>>> {
        match &mut self.walk {
            Walk::Empty => Ok(None),
            Walk::Table(stretch) => stretch.next(&self.view),
            Walk::Memtable(listed) => Ok(listed.next(&self.view)),
            Walk::Merged(merged) => merged.next(&self.view),
        }
    }
}

#[derive(Debug)]
struct Merged<'a> {
    merger: Merger<'a>,
    /// Whether the merger's key has been handed out.
    must_step: bool,
    merge_buffer: MergeBuffer,
    failure: Option<Error>,
    cleanups: Cleanups<'a>,
}

impl<'a> Merged<'a> {
    fn new(merger: Merger<'a>, cleanups: Cleanups<'a>) -> Box<Self> {
        let merge_buffer = MergeBuffer::default();
        Box::new(Self { merger, must_step: false, merge_buffer, failure: None, cleanups })
    }

    fn next(&mut self, view: &View<'_>) -> Result<Option<Entry<'_>>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let folded =
            self.find_live(view).inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(self.merger.key().map(|key| match (folded, self.merger.newest()) {
            (Some(expiry), _) => Entry::new(key, self.merge_buffer.folded(), expiry),
            (None, value) => Entry::new(key, value.bytes, value.expiry),
        }))
    }

    /// Gives the expiry of the value, if that is the merge buffer's.
    #[inline(always)]
    fn find_live(&mut self, view: &View<'_>) -> Result<Option<i64>> {
        let mut folded = None;
        loop {
            if std::mem::replace(&mut self.must_step, true) {
                self.merger.step()?;
            }
            let Some(key) = self.merger.key() else { break };
            let (newest, clock) = (self.merger.newest(), &view.header.clock);
            let is_live = match newest.kind {
                Kind::Put => !clock.has_expired(key, newest.expiry),
                Kind::Delete => false,
                Kind::Operand | Kind::Operands | Kind::Parts => {
                    self.merge_buffer.gather(self.merger.values(), clock.at(key));
                    let found = view.fold_gathered(key, &mut self.merge_buffer)?;
                    folded = found.map(|found| found.expiry);
                    folded.is_some()
                }
            };
            if is_live {
                break;
            }
            self.merger.note_dead();
        }
        let passed =
            self.merger.note_live(&mut self.cleanups) + usize::from(self.merger.key().is_some());
        view.reading.count(|gauges| gauges.entries_visited.add(passed as u64));
        Ok(folded)
    }
}

//! Where an operator stands in time, and the rules of turn that all operators share.

use slackwater_state::OperatorState;

use crate::storage::Tiebreak;
use crate::{Arrival, Backend, EncodeAs, Error, ErrorKind, MAX_KEY_LEN, Result, Timestamp};

#[derive(Debug)]
pub(crate) struct OperatorCore {
    state: OperatorState,
    /// The least and the greatest over the key groups, which differ only after a rescale.
    watermark: i64,
    greatest: i64,
    /// How far the output watermark stays behind.
    hold: i64,
    output: i64,
    /// The watermark at which there is work. Below it, asking for results touches no state.
    next_due: i64,
    late_rows: u64,
    encoded_key: Vec<u8>,
}

impl OperatorCore {
    /// Opens the operator, whose other states `parts` declares.
    pub(crate) fn open<T>(
        backend: &mut Backend,
        name: &str,
        settings: &str,
        hold: i64,
        parts: impl FnOnce(&mut Backend, Self) -> Result<T>,
    ) -> Result<T> {
        backend.open_operator(name, settings, |backend, state| {
            let core = Self {
                watermark: state.watermarks().least(backend)?,
                greatest: state.watermarks().greatest(backend)?,
                state,
                hold,
                output: i64::MIN,
                next_due: i64::MAX,
                late_rows: 0,
                encoded_key: Vec::new(),
            };
            parts(backend, core).map_err(|error| match error.kind() {
                ErrorKind::Incompatible => Error::new(
                    ErrorKind::Incompatible,
                    format!("{error}; to start the operator afresh, call drop_state({name:?})"),
                ),
                _ => error,
            })
        })
    }

    #[inline]
    pub(crate) fn watermark(&self) -> i64 {
        self.watermark
    }

    /// The output watermark once all due results are taken.
    #[inline]
    pub(crate) fn held_watermark(&self) -> i64 {
        match self.watermark {
            i64::MAX => i64::MAX,
            watermark => watermark.saturating_sub(self.hold),
        }
    }

    pub(crate) fn output_watermark(&self) -> i64 {
        self.output
    }

    pub(crate) fn late_rows(&self) -> u64 {
        self.late_rows
    }

    #[inline]
    pub(crate) fn advance(&mut self, backend: &mut Backend, watermark: i64) -> Result<()> {
        self.check_intact(backend)?;
        if watermark > self.watermark {
            self.state.watermarks().advance(backend, watermark)?;
            self.watermark = watermark;
            self.schedule(i64::MAX);
        }
        Ok(())
    }

    /// Checks a row before anything is written, and gives the watermark that holds for its key.
    #[inline(always)]
    pub(crate) fn admit<K>(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<i64> {
        self.check_intact(backend)?;
        if self.is_due() && self.watermark != i64::MAX {
            return Err(self.out_of_turn());
        }
        // As watermarks, these two stand for the beginning and the end.
        if time == i64::MIN || time == i64::MAX {
            return Err(Error::overflow(time));
        }
        self.encoded_key.clear();
        key.encode_as(&mut self.encoded_key)?;
        if self.encoded_key.len() > MAX_KEY_LEN {
            let len = self.encoded_key.len();
            return Err(Error::limit(format!("a key of {len} bytes is over {MAX_KEY_LEN}")));
        }
        let groups = backend.key_groups();
        if self.greatest <= self.watermark && groups.owned().len() == usize::from(groups.count()) {
            return Ok(self.watermark);
        }
        self.watermark_for(backend, key)
    }

    #[cold]
    fn out_of_turn(&self) -> Error {
        let name = self.state.name();
        Error::invalid(format!("{name:?} has results due: call `next` until it gives `None`"))
    }

    /// As `admit`, for operators in which a row at or below the watermark is late. If it is not
    /// late, this begins the change and gives the row's place within its millisecond.
    #[inline]
    pub(crate) fn begin_row<K>(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: Timestamp,
    ) -> Result<Option<Tiebreak>> {
        if time.millis <= self.admit(backend, key, time.millis)? {
            self.late_rows += 1;
            return Ok(None);
        }
        self.begin(backend)?;
        Ok(Some(Tiebreak::new(time, self.arrival_number(backend)?)))
    }

    /// Ends the change that `begin_row` began.
    #[inline]
    pub(crate) fn end_row(&mut self, backend: &mut Backend, due: i64) {
        self.schedule(due);
        self.end(backend);
    }

    pub(crate) fn count_late(&mut self) -> Arrival {
        self.late_rows += 1;
        Arrival::Late
    }

    /// Rises from call to call, also across restores.
    #[inline]
    pub(crate) fn arrival_number(&self, backend: &mut Backend) -> Result<u64> {
        Ok(self.state.next_count(backend)?)
    }

    /// The watermark that holds for a key.
    pub(crate) fn watermark_for<K>(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<i64> {
        let groups = backend.key_groups();
        match backend.group_of(key)? {
            group if groups.owns(group) => Ok(self.state.watermarks().of_group(backend, group)?),
            group => Err(Error::invalid(format!("the key is in group {group}, not in {groups}"))),
        }
    }

    /// The operator is poisoned unless `end` follows.
    #[inline]
    pub(crate) fn begin(&mut self, backend: &mut Backend) -> Result<()> {
        Ok(self.state.begin(backend)?)
    }

    #[inline]
    pub(crate) fn end(&mut self, backend: &mut Backend) {
        self.state.end(backend);
    }

    #[inline]
    pub(crate) fn check_intact(&self, backend: &Backend) -> Result<()> {
        Ok(self.state.check(backend)?)
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.next_due <= self.watermark
    }

    /// There is work once the watermark is at `due`.
    #[inline]
    pub(crate) fn schedule(&mut self, due: i64) {
        self.next_due = self.next_due.min(due);
        if !self.is_due() {
            self.output = self.held_watermark();
        }
    }

    /// Nothing that is still to come is due before `time`.
    #[inline]
    pub(crate) fn reached(&mut self, time: i64) {
        self.output = self.output.max(self.held_watermark().min(time.saturating_sub(1)));
    }

    /// All due work is done, and the next is at `earliest`.
    pub(crate) fn settle(&mut self, earliest: i64) {
        self.next_due = earliest;
        self.output = self.held_watermark();
    }
}

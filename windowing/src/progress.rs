//! Where an operator stands in time, and the rules of turn that all operators share.

use slackwater_state::{StateSpec, TimerQueue, Watermarks};

use crate::{Arrival, Backend, EncodeAs, Error, ErrorKind, MAX_KEY_LEN, Result};

/// The version of all that operators store.
const FORMAT: u16 = 1;

#[derive(Debug)]
pub(crate) struct Progress {
    name: String,
    /// Stays empty. It carries the operator's settings and its counter.
    root: TimerQueue<()>,
    marks: Watermarks,
    /// The least and the greatest over the key groups, which differ only after a rescale.
    watermark: i64,
    greatest: i64,
    /// How far the output watermark stays behind.
    hold: i64,
    output: i64,
    /// The watermark at which there is work. Below it, asking for results touches no state.
    next_due: i64,
    late_rows: u64,
    /// Set while a call changes state, so it stays set after a failure or panic.
    changing: bool,
    encoded_key: Vec<u8>,
}

impl Progress {
    /// Fails, before any other state is declared, if `name` was stored with other `settings`.
    pub(crate) fn open(
        backend: &mut Backend,
        name: &str,
        settings: &str,
        hold: i64,
    ) -> Result<Self> {
        let root =
            backend.timers(StateSpec::new(name).schema(format!("format {FORMAT}: {settings}")))?;
        let marks = backend.watermarks(name)?;
        Ok(Self {
            name: name.to_owned(),
            root,
            marks,
            watermark: marks.least(backend)?,
            greatest: marks.greatest(backend)?,
            hold,
            output: i64::MIN,
            next_due: i64::MAX,
            late_rows: 0,
            changing: false,
            encoded_key: Vec::new(),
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
        self.check_intact()?;
        if watermark > self.watermark {
            self.marks.advance(backend, watermark)?;
            self.watermark = watermark;
            self.schedule(i64::MAX);
        }
        Ok(())
    }

    /// Checks a row before anything is written, and gives the watermark that holds for its key.
    #[inline]
    pub(crate) fn admit<K>(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<i64> {
        self.check_intact()?;
        if self.is_due() && self.watermark != i64::MAX {
            let name = &self.name;
            let message = format!("{name:?} has results due: call `next` until it gives `None`");
            return Err(Error::invalid(message));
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
        match backend.group_of(key)? {
            group if groups.owns(group) => Ok(self.marks.of_group(backend, group)?),
            group => Err(Error::invalid(format!("the key is in group {group}, not in {groups}"))),
        }
    }

    /// As `admit`, for operators in which a row at or below the watermark is late. If it is not
    /// late, this begins the change and gives the row's arrival number.
    #[inline]
    pub(crate) fn begin_row<K>(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Result<Option<u64>> {
        if time <= self.admit(backend, key, time)? {
            self.late_rows += 1;
            return Ok(None);
        }
        self.begin();
        self.arrival_number(backend).map(Some)
    }

    /// Ends the change that `begin_row` began.
    #[inline]
    pub(crate) fn end_row(&mut self, due: i64) {
        self.schedule(due);
        self.end();
    }

    pub(crate) fn count_late(&mut self) -> Arrival {
        self.late_rows += 1;
        Arrival::Late
    }

    /// Rises from call to call, also across restores.
    #[inline]
    pub(crate) fn arrival_number(&self, backend: &mut Backend) -> Result<u64> {
        Ok(self.root.next_count(backend)?)
    }

    #[inline]
    pub(crate) fn begin(&mut self) {
        self.changing = true;
    }

    #[inline]
    pub(crate) fn end(&mut self) {
        self.changing = false;
    }

    #[inline]
    pub(crate) fn check_intact(&self) -> Result<()> {
        if !self.changing {
            return Ok(());
        }
        let name = &self.name;
        let message = format!("a call to {name:?} failed half way; reopen at the last checkpoint");
        Err(Error::new(ErrorKind::Poisoned, message))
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

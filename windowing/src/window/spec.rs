use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::Grid;
use crate::error::not_negative;
use crate::{Assigner, Cumulating, Error, EventTime, Result, Sessions, Sliding, Tumbling, Window};

/// An operator's windows: an [`Assigner`], which converts into this, and the lateness allowed.
///
/// ```
/// use slackwater_windowing::{Tumbling, Windows};
///
/// let windows = Windows::from(Tumbling::new(60_000)?).allow_lateness(5_000)?;
/// assert_eq!(windows.to_string(), "tumble 60000 ms, 5000 ms of lateness");
/// # Ok::<(), slackwater_windowing::Error>(())
/// ```
#[derive(Clone)]
pub struct Windows {
    assigner: Arc<dyn Assigner>,
    /// For the assigners whose windows share panes.
    pub(crate) grid: Option<Grid>,
    /// 0 for other assigners.
    pub(crate) tumbling_size: i64,
    /// The one assigner that goes by nanoseconds.
    sessions: Option<Sessions>,
    pub(crate) lateness: i64,
    pub(crate) is_strict: bool,
}

impl<A: Assigner> From<A> for Windows {
    fn from(assigner: A) -> Self {
        let any: &dyn Any = &assigner;
        let sliding = any.downcast_ref::<Sliding>().map(|windows| &windows.0);
        let grid = sliding.or(any.downcast_ref::<Cumulating>().map(|windows| &windows.0)).cloned();
        let tumbling_size = any.downcast_ref::<Tumbling>().map_or(0, |windows| windows.0.size());
        let sessions = any.downcast_ref().cloned();
        Self {
            assigner: Arc::new(assigner),
            grid,
            tumbling_size,
            sessions,
            lateness: 0,
            is_strict: false,
        }
    }
}

impl Windows {
    /// Keeps each window for `lateness` after it has closed. A row that comes meanwhile makes the
    /// window emit again at once, under its next [firing](crate::WindowResult::firing) number. The
    /// output watermark is held back by as much. Fails if `lateness` is negative.
    pub fn allow_lateness(self, lateness: i64) -> Result<Self> {
        Ok(Self { lateness: not_negative("allowed lateness", lateness)?, ..self })
    }

    /// Makes a row late as soon as any window that it belongs in is discarded, or a session that it
    /// would have joined. Otherwise such a row counts in the windows that are left, as in Flink.
    /// This may differ each time that an operator is opened.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let backend = &mut slackwater_windowing::Backend::open(&dir)?;
    /// use slackwater_windowing::{Operator, Sliding, WindowAggregate, Windows, aggregate::count};
    ///
    /// let windows = Windows::from(Sliding::new(60, 20)?).strict();
    /// let mut counts = WindowAggregate::<(), (), _>::open(backend, "counts", windows, count())?;
    /// counts.advance(backend, 79)?;
    /// assert!(counts.push(backend, &(), 65, &())?.is_late());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// The watermark at which the first window of a row is discarded, before any merging. `None` if
    /// it is in no window.
    pub fn deadline(&self, time: impl Into<EventTime>) -> Result<Option<i64>> {
        Ok(self.first_and_last(time)?.map(|[first, _]| first.discarded_at(self.lateness)))
    }

    /// The first and the last to end of the windows that hold a time, before any merging. `None`
    /// if it is in none. For the built-in windows this takes no longer if they overlap more.
    ///
    /// ```
    /// use slackwater_windowing::{Sliding, Window, Windows};
    ///
    /// let windows = Windows::from(Sliding::new(60, 20)?);
    /// assert_eq!(windows.first_and_last(65)?, Some([Window::new(20, 80)?, Window::new(60, 120)?]));
    /// # Ok::<(), slackwater_windowing::Error>(())
    /// ```
    pub fn first_and_last(&self, time: impl Into<EventTime>) -> Result<Option<[Window; 2]>> {
        let at = time.into();
        if let Some(grid) = &self.grid {
            let time = at.time.millis;
            let both = grid.first_and_last(time).ok_or_else(|| Error::overflow(time))?;
            return Ok(both[1].contains(time).then_some(both));
        }
        let mut windows = Vec::new();
        self.assign(at, &mut windows)?;
        windows.sort_unstable_by_key(|window| window.end);
        Ok(windows.first().zip(windows.last()).map(|(&first, &last)| [first, last]))
    }

    pub(crate) fn merge(&self) -> bool {
        self.assigner.merges()
    }

    /// How they are stored. An assigner that only forwards to a built-in one has the same
    /// description, but may have another layout.
    pub(crate) fn layout(&self) -> &'static str {
        match self {
            _ if self.merge() => "merging",
            Self { grid: Some(_), .. } => "in panes",
            Self { tumbling_size: 1.., .. } => "by end",
            _ => "by bounds",
        }
    }

    /// The one window that merging ones give a row, if any. `windows` is as for `assign`.
    #[inline(always)]
    pub(crate) fn session_of(
        &self,
        at: EventTime,
        windows: &mut Vec<Window>,
    ) -> Result<Option<Window>> {
        match &self.sessions {
            Some(sessions) if at.gap.is_none() => sessions.window_of(at.time).map(Some),
            _ => self.assign(at, windows).map(|()| windows.first().copied()),
        }
    }

    /// Replaces `windows`, which are those of the last call, and holds the assigner to its contract.
    #[inline(always)]
    pub(crate) fn assign(&self, at: EventTime, windows: &mut Vec<Window>) -> Result<()> {
        // Tumbling windows do not overlap, and most rows are in that of the row before.
        if self.tumbling_size > 0
            && at.gap.is_none()
            && matches!(windows[..], [last] if last.contains(at.time.millis))
        {
            return Ok(());
        }
        self.assign_anew(at, windows)
    }

    fn assign_anew(&self, at: EventTime, windows: &mut Vec<Window>) -> Result<()> {
        let (time, gap) = (at.time.millis, at.gap);
        windows.clear();
        match (gap, &self.sessions) {
            (Some(gap), _) => windows.push(Sessions::new(gap)?.window_of(at.time)?),
            (None, Some(sessions)) => windows.push(sessions.window_of(at.time)?),
            (None, None) => self.assigner.assign(time, windows)?,
        }
        if let Some(stray) = windows.iter().find(|window| !window.contains(time)) {
            return Err(Error::invalid(format!("{self} puts {time} in the window {stray}")));
        }
        if windows.len() > 1 {
            if self.merge() {
                return Err(Error::invalid(format!("{self} merges, yet gives {time} two windows")));
            }
            windows.sort_unstable();
            windows.dedup();
        }
        Ok(())
    }
}

// Stored with each operator, so the text must not change.
impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.assigner.describe())?;
        match self.lateness {
            0 => Ok(()),
            lateness => write!(f, ", {lateness} ms of lateness"),
        }
    }
}

impl fmt::Debug for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Windows({self})")
    }
}

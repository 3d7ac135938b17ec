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
    pub(crate) lateness: i64,
}

impl<A: Assigner> From<A> for Windows {
    fn from(assigner: A) -> Self {
        let any: &dyn Any = &assigner;
        let sliding = any.downcast_ref::<Sliding>().map(|windows| &windows.0);
        let grid = sliding.or(any.downcast_ref::<Cumulating>().map(|windows| &windows.0)).cloned();
        let tumbling_size = any.downcast_ref::<Tumbling>().map_or(0, |windows| windows.0.size());
        Self { assigner: Arc::new(assigner), grid, tumbling_size, lateness: 0 }
    }
}

impl Windows {
    /// Keeps each window for `lateness` after it has closed. A row that comes meanwhile makes the
    /// window emit again at once, under its next [firing](crate::WindowResult::firing) number. The
    /// output watermark is held back by as much. Fails if `lateness` is negative.
    pub fn allow_lateness(self, lateness: i64) -> Result<Self> {
        Ok(Self { lateness: not_negative("allowed lateness", lateness)?, ..self })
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

    /// Replaces `windows`, which are those of the last call, and holds the assigner to its contract.
    #[inline]
    pub(crate) fn assign(&self, at: EventTime, windows: &mut Vec<Window>) -> Result<()> {
        let EventTime { time, gap } = at;
        // Tumbling windows do not overlap, and most rows are in that of the row before.
        if self.tumbling_size > 0
            && gap.is_none()
            && matches!(windows[..], [last] if last.contains(time))
        {
            return Ok(());
        }
        windows.clear();
        match gap {
            None => self.assigner.assign(time, windows)?,
            Some(gap) => Sessions::new(gap)?.assign(time, windows)?,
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

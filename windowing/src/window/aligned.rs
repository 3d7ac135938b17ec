//! Windows whose bounds follow from the clock alone.

use super::grid::{Grid, Shape};
use crate::error::positive;
use crate::{Assigner, Error, MAX_WINDOWS_PER_ROW, Result, Window, Zone};

/// Windows of one size, end to end.
///
/// ```
/// use slackwater_windowing::{Tumbling, Window};
///
/// assert_eq!(Tumbling::new(10)?.window_of(-1)?, Window::new(-10, 0)?);
/// assert_eq!(Tumbling::new(10)?.with_offset(-3).window_of(0)?, Window::new(-3, 7)?);
/// # Ok::<(), slackwater_windowing::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Tumbling(pub(super) Grid);

impl Tumbling {
    /// Fails unless `size` is positive.
    pub fn new(size: i64) -> Result<Self> {
        Ok(Self(Grid::new(Shape::Tumbling, positive("a window's size", size)?, size)))
    }

    /// The one window of `time`. Fails if a bound of it is beyond the range of times.
    #[inline]
    pub fn window_of(&self, time: i64) -> Result<Window> {
        self.0.tumbling_window(time).ok_or_else(|| Error::overflow(time))
    }
}

/// Windows of one size, one starting every slide. They overlap if the slide is shorter than the
/// size, and leave gaps if it is longer.
///
/// ```
/// use slackwater_windowing::{Assigner, Sliding};
///
/// let windows = Sliding::new(1600, 700)?.windows_of(1500)?;
/// assert!(windows.iter().map(|window| window.start()).eq([0, 700, 1400]));
/// # Ok::<(), slackwater_windowing::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Sliding(pub(super) Grid);

impl Sliding {
    /// Fails unless both are positive, and `size` is at most [`MAX_WINDOWS_PER_ROW`] slides.
    pub fn new(size: i64, slide: i64) -> Result<Self> {
        check_ratio(size, "slide", slide)?;
        Ok(Self(Grid::new(Shape::Sliding, size, slide)))
    }
}

/// Windows that share a start and grow by a step until they reach the full size, such as the day
/// so far at every hour.
///
/// ```
/// use slackwater_windowing::{Assigner, Cumulating};
///
/// let windows = Cumulating::new(20, 5)?.windows_of(12)?;
/// assert!(windows.iter().map(|window| (window.start(), window.end())).eq([(0, 15), (0, 20)]));
/// # Ok::<(), slackwater_windowing::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Cumulating(pub(super) Grid);

impl Cumulating {
    /// Fails unless `size` is a whole number of steps, from 1 to [`MAX_WINDOWS_PER_ROW`].
    pub fn new(size: i64, step: i64) -> Result<Self> {
        check_ratio(size, "step", step)?;
        if size % step != 0 {
            let message = format!("a size of {size} ms is not a whole number of {step} ms steps");
            return Err(Error::invalid(message));
        }
        Ok(Self(Grid::new(Shape::Cumulating, size, step)))
    }
}

fn check_ratio(size: i64, what: &str, step: i64) -> Result<()> {
    positive("a window's size", size)?;
    positive(&format!("a window's {what}"), step)?;
    if (size - 1) / step >= MAX_WINDOWS_PER_ROW {
        return Err(Error::limit(format!(
            "a size of {size} ms with a {what} of {step} ms puts each row in more than \
             {MAX_WINDOWS_PER_ROW} windows"
        )));
    }
    Ok(())
}

macro_rules! aligned {
    ($($assigner:ident),*) => {$(
        impl $assigner {
            /// Makes a window start at `offset` instead of at 0. It may be negative.
            #[must_use]
            pub fn with_offset(self, offset: i64) -> Self {
                Self(self.0.with_offset(offset))
            }

            /// Aligns the windows to the local time of `zone`.
            #[must_use]
            pub fn in_zone(self, zone: &Zone) -> Self {
                Self(self.0.in_zone(zone))
            }
        }

        impl Assigner for $assigner {
            fn describe(&self) -> String {
                self.0.to_string()
            }

            #[inline]
            fn assign(&self, time: i64, windows: &mut Vec<Window>) -> Result<()> {
                self.0.assign(time, windows).ok_or_else(|| Error::overflow(time))
            }
        }
    )*};
}

aligned!(Tumbling, Sliding, Cumulating);

//! A look at what an operator holds.

use crate::{Backend, Error, Operator, Result, Window};

/// Shows what an operator holds, to debug a job or to answer for windows that are still open.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_windowing::aggregate::count;
/// use slackwater_windowing::{Backend, Error, Held, Inspect, Tumbling, WindowAggregate};
///
/// let mut backend = Backend::open(&dir)?;
/// let mut clicks: WindowAggregate<String, (), _> =
///     WindowAggregate::open(&mut backend, "clicks", Tumbling::new(60)?, count())?;
/// assert!(!clicks.push(&mut backend, "ada", 70, &())?.is_late());
///
/// let mut so_far = Vec::new();
/// clicks.inspect(&mut backend, |key, held| {
///     if let Held::Window { window, value, .. } = held {
///         so_far.push(format!("{key} {window} {value}"));
///     }
///     Ok::<(), Error>(())
/// })?;
/// assert_eq!(so_far, ["ada [60, 120) 1"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Inspect: Operator {
    /// The operator's key.
    type Key;
    /// [`Held`], with the operator's types of values and rows.
    type Held;

    /// Calls `visit` with each thing held, in no set order, and stops at its first error. It reads
    /// all of the operator's state, a little at a time, and changes no result.
    fn inspect<E: From<Error>>(
        &self,
        backend: &mut Backend,
        visit: impl FnMut(&Self::Key, Self::Held) -> Result<(), E>,
    ) -> Result<(), E>;
}

/// One thing that an operator holds for a key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Held<V, L = (), R = ()> {
    /// A window that is open, or kept for late rows. An open sliding or cumulating window is not
    /// held as such, but as its panes and a timer.
    #[non_exhaustive]
    Window {
        /// Its bounds so far.
        window: Window,
        /// How often it has fired.
        firings: u64,
        /// Its result, were it to close now.
        value: V,
    },
    /// Rows that several windows or frames share.
    #[non_exhaustive]
    Pane {
        /// Its first instant, or in a [frame of rows](crate::Frame::rows) the row's number from 1.
        position: i64,
        /// The result of those rows alone.
        value: V,
    },
    /// A row; in a join, a left one.
    #[non_exhaustive]
    Row {
        /// `None` for one that the watermark has passed, and that later rows look back to.
        time: Option<i64>,
        /// The row.
        row: L,
    },
    /// A right row of a join.
    #[non_exhaustive]
    RightRow {
        /// `None` for the version in force in a temporal join.
        time: Option<i64>,
        /// The row.
        row: R,
    },
    /// The operator looks at the key again when the watermark gets there. It may then find that a
    /// session has grown, or is gone.
    #[non_exhaustive]
    Timer {
        /// When.
        time: i64,
        /// The window that fires then, if that is settled.
        window: Option<Window>,
    },
}

impl<V, L, R> Held<V, L, R> {
    pub(crate) fn try_map<W>(self, map: impl FnOnce(V) -> Result<W>) -> Result<Held<W, L, R>> {
        Ok(match self {
            Self::Window { window, firings, value } => {
                Held::Window { window, firings, value: map(value)? }
            }
            Self::Pane { position, value } => Held::Pane { position, value: map(value)? },
            Self::Row { time, row } => Held::Row { time, row },
            Self::RightRow { time, row } => Held::RightRow { time, row },
            Self::Timer { time, window } => Held::Timer { time, window },
        })
    }
}

pub(crate) type Visit<'a, K, H> = &'a mut dyn FnMut(&K, H) -> Result<()>;

/// Runs `walk` with a visitor whose errors are this crate's, and gives back the one of `visit`.
pub(crate) fn relay<K, H, E: From<Error>>(
    mut visit: impl FnMut(&K, H) -> Result<(), E>,
    walk: impl FnOnce(Visit<'_, K, H>) -> Result<()>,
) -> Result<(), E> {
    let mut failure = None;
    let outcome = walk(&mut |key, held| {
        visit(key, held).map_err(|error| {
            failure = Some(error);
            Error::invalid("the visitor has failed")
        })
    });
    outcome.map_err(|error| failure.unwrap_or_else(|| error.into()))
}

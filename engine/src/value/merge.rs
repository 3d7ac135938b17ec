use std::fmt;
use std::sync::Arc;

type Fold = dyn Fn(&mut Vec<u8>, &[u8]) + Send + Sync;

/// How a keyspace combines a value with the operands that [`Store::merge`](crate::Store::merge)
/// adds without reading. Merging into an absent value gives the operand.
///
/// ```
/// use slackwater_engine::{Access, KeyspaceOptions, Merge, Store};
///
/// # let dir = tempfile::tempdir()?;
/// let mut store = Store::open(&dir)?;
/// let highest = Merge::fold("highest", |best, operand| {
///     if operand > &best[..] {
///         operand.clone_into(best);
///     }
/// });
/// let scores = store.keyspace("scores", KeyspaceOptions::new(Access::Point).merge(highest))?;
/// for score in [3, 9, 4] {
///     store.merge(scores, b"ada", &[score])?;
/// }
/// assert_eq!(store.get(scores, b"ada")?, Some(&[9][..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Merge(Rule);

#[derive(Clone)]
enum Rule {
    Append,
    /// `fold` is missing from when the store is opened until the keyspace is.
    Fold {
        name: Arc<str>,
        fold: Option<Arc<Fold>>,
    },
}

impl Merge {
    /// Each operand is added to the end of the value.
    pub fn append() -> Self {
        Self(Rule::Append)
    }

    /// `fold(accumulator, newer_operand)` combines two in place.
    ///
    /// It must be associative, because operands are folded with each other before they meet the
    /// value, and it also runs on background threads. `name` is stored with the keyspace, which
    /// then refuses any other merge. A panic in `fold` stops the store's writes until it is reopened.
    pub fn fold(name: &str, fold: impl Fn(&mut Vec<u8>, &[u8]) + Send + Sync + 'static) -> Self {
        Self(Rule::Fold { name: name.into(), fold: Some(Arc::new(fold)) })
    }

    /// A stored merge: the fold of that name, or with no name, append.
    pub(crate) fn stored(name: Option<&str>) -> Self {
        Self(name.map_or(Rule::Append, |name| Rule::Fold { name: name.into(), fold: None }))
    }

    pub(crate) fn name(&self) -> Option<&str> {
        match &self.0 {
            Rule::Append => None,
            Rule::Fold { name, .. } => Some(name),
        }
    }

    #[inline]
    pub(crate) fn is_append(&self) -> bool {
        matches!(self.0, Rule::Append)
    }

    /// The function, if it has been registered.
    #[inline]
    pub(crate) fn function(&self) -> Option<&Fold> {
        match &self.0 {
            Rule::Append => Some(&Vec::extend_from_slice),
            Rule::Fold { fold, .. } => fold.as_deref(),
        }
    }
}

impl fmt::Debug for Merge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            None => f.write_str("append"),
            Some(name) => write!(f, "the fold {name:?}"),
        }
    }
}

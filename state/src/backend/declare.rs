//! Opening a state by name, and checking that it is what it was.

use slackwater_engine::{Access, Keyspace, KeyspaceOptions, Merge, PrefixRule};

use super::Backend;
use crate::checkpoint::RESERVED;
use crate::codec::tag::{Mismatch, Tag};
use crate::codec::{value_bytes, value_from};
use crate::key::layout::GROUP_LEN;
use crate::keyed::rekey::{Collision, KeyType, Rekeying};
use crate::{Codec, Error, Result, Ttl};

/// A state's name and settings. A plain `&str` converts into one.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use std::time::Duration;
/// use slackwater_state::{Backend, StateSpec, Ttl};
///
/// let mut backend = Backend::open(&dir)?;
/// let day = Ttl::processing_time(Duration::from_secs(86_400));
/// let seen = backend.value::<u64, ()>(StateSpec::new("seen").ttl(day))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct StateSpec {
    pub(crate) name: String,
    pub(crate) ttl: Option<Ttl>,
    pub(super) schema: String,
}

impl StateSpec {
    /// A state without expiry. The name may be neither empty nor start with `$`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ttl: None, schema: String::new() }
    }

    /// Makes entries expire. Timers and time tables refuse it.
    pub fn ttl(self, ttl: Ttl) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Text that must be the same whenever the state is reopened, such as a window's size.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// The spec of one of several states that go by one name.
    pub(crate) fn part(&self, part: &str) -> Result<Self> {
        check_name(&self.name)?;
        Ok(Self { name: format!("{}/{part}", self.name), ..self.clone() })
    }

    /// `head` says what the state is, but for its values.
    pub(super) fn tag(&self, head: &str, value: &str) -> Tag {
        Tag::parse(&match &self.schema[..] {
            "" => format!("{head} -> {value}"),
            schema => format!("{head} -> {value}; {schema}"),
        })
    }
}

impl<S: AsRef<str> + ?Sized> From<&S> for StateSpec {
    fn from(name: &S) -> Self {
        Self::new(name.as_ref())
    }
}

impl From<String> for StateSpec {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

#[derive(Clone)]
pub(crate) enum Kind {
    Value,
    List,
    Map { map_key: KeyType },
    Reducing,
    Aggregating,
    Timers,
    TimeBuffer,
    TimeTable(Option<Merge>),
}

impl Kind {
    pub(crate) fn map<M: Codec>() -> Self {
        Self::Map { map_key: KeyType::of::<M>() }
    }

    fn head(&self, key: &str) -> String {
        match self {
            Self::Value => format!("value {key}"),
            Self::List => format!("list {key}"),
            Self::Map { map_key } => format!("map {key} -> {}", map_key.name),
            Self::Reducing => format!("reducing {key}"),
            Self::Aggregating => format!("aggregating {key}"),
            Self::Timers => format!("timers {key}"),
            Self::TimeBuffer | Self::TimeTable(_) => format!("time table {key}"),
        }
    }

    fn is_timed(&self) -> bool {
        matches!(self, Self::Timers | Self::TimeBuffer | Self::TimeTable(_))
    }

    fn keyspace_options(&self) -> KeyspaceOptions {
        let by_group = Access::Prefix(PrefixRule::Fixed(GROUP_LEN));
        let by_key = Access::Prefix(PrefixRule::LengthPrefixed { skip: GROUP_LEN });
        match self {
            Self::Value | Self::Reducing | Self::Aggregating => Access::Point.into(),
            Self::List => KeyspaceOptions::new(Access::Point).merge(Merge::append()),
            Self::Map { .. } => by_key.into(),
            Self::Timers | Self::TimeBuffer => Access::Queue { prefix_len: GROUP_LEN }.into(),
            Self::TimeTable(None) => by_group.into(),
            Self::TimeTable(Some(fold)) => KeyspaceOptions::new(by_group).merge(fold.clone()),
        }
    }
}

/// What every handle is, beneath its types.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DeclaredState {
    pub(crate) keyspace: Keyspace,
    pub(crate) ttl: Option<Ttl>,
    /// The event time of writes through this handle, or `i64::MIN`.
    pub(crate) event_time: i64,
}

impl Backend {
    pub(crate) fn declare<K: Codec, V: Codec>(
        &mut self,
        spec: &StateSpec,
        kind: Kind,
    ) -> Result<DeclaredState> {
        self.declare_as(spec, kind, &KeyType::of::<K>(), &V::type_name(), None)
    }

    /// For a state that can `combine` the values of two keys, should they turn out to be equal.
    pub(crate) fn declare_combining<K: Codec, V: Codec>(
        &mut self,
        spec: &StateSpec,
        kind: Kind,
        combine: impl Fn(V, V) -> V,
    ) -> Result<DeclaredState> {
        let combine =
            |a: &[u8], b: &[u8]| value_bytes::<V>(&combine(value_from(a)?, value_from(b)?));
        let collision = Some(Collision::Combine(&combine));
        self.declare_as(spec, kind, &KeyType::of::<K>(), &V::type_name(), collision)
    }

    pub(crate) fn declare_as(
        &mut self,
        spec: &StateSpec,
        kind: Kind,
        key: &KeyType,
        value_type: &str,
        collision: Option<Collision<'_>>,
    ) -> Result<DeclaredState> {
        let name = &spec.name;
        check_name(name)?;
        self.check_owner(name)?;
        if spec.ttl.is_some() && kind.is_timed() {
            return Err(Error::invalid(format!("{name:?} is ordered by time and takes no TTL")));
        }
        self.check_ttl(spec)?;
        // A migration that failed at its last step has left the state under another name.
        self.recover_migrations()?;
        let mut tag = spec.tag(&kind.head(&key.name), value_type);
        let stored = self.find(name).map(|info| info.tag);
        if let Some(stored) = stored.as_deref().map(Tag::parse) {
            let followed = tag.clone().following(&stored);
            tag = followed.map_err(|mismatch| changed(name, &kind, &stored, &tag, mismatch))?;
        } else if spec.schema.is_empty() && tag.has_unknown_positions() {
            return Err(Error::invalid(format!(
                "the state {name:?} has a tuple in which an element that checks its input hides the \
                 types after it, so a change to those would be misread: give the tuple named \
                 fields, or give the state a `StateSpec::schema` and change that with the type"
            )));
        }
        let map_key = if let Kind::Map { map_key } = &kind { Some(map_key) } else { None };
        let needs_check = !tag.has_checked_keys
            && (key.may_have_changed() || map_key.is_some_and(KeyType::may_have_changed));
        tag.has_checked_keys |= needs_check && !tag.has_hidden_key_fields();
        let tag = tag.to_string();

        let options = kind.keyspace_options().tag(stored.as_ref().unwrap_or(&tag));
        let keyspace = self.store.keyspace(name, options)?;
        self.track_ttl(spec, keyspace)?;
        if matches!(kind, Kind::Value | Kind::List | Kind::Reducing | Kind::Aggregating) {
            self.lookahead.states.insert(keyspace);
        }
        let declared = DeclaredState { keyspace, ttl: spec.ttl, event_time: i64::MIN };
        if needs_check && stored.is_some() {
            let collision = collision.unwrap_or(match kind {
                Kind::List | Kind::TimeTable(Some(_)) => Collision::Merge,
                _ => Collision::Refuse,
            });
            Rekeying { name, key, map_key, is_timed: kind.is_timed(), collision }
                .run(self, &declared)?;
        }
        if stored.is_some_and(|stored| stored != tag) {
            self.store.retag_keyspace(keyspace, &tag)?;
        }
        Ok(declared)
    }
}

#[cold]
fn changed(name: &str, kind: &Kind, stored: &Tag, wanted: &Tag, mismatch: Mismatch) -> Error {
    let (stored, wanted) = (&stored.description, &wanted.description);
    let migration = if kind.is_timed() { "" } else { " `migrate` it if only its values changed," };
    Error::incompatible(match mismatch {
        Mismatch::Description => {
            format!("the state {name:?} is stored as `{stored}`, not `{wanted}`")
        }
        Mismatch::Shape(change) => format!(
            "the state {name:?} is stored as `{stored}`, but a type in it has changed ({change}): \
             undo the change,{migration} or drop the state"
        ),
    })
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with(RESERVED) {
        return Err(Error::invalid(format!(
            "the state name {name:?} is empty or starts with {RESERVED}"
        )));
    }
    Ok(())
}

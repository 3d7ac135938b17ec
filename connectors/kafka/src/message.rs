use std::fmt;
use std::sync::Arc;

use crate::Offset;

/// One partition of a topic. It is shown as `orders/3`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub(crate) topic: Arc<str>,
    pub(crate) number: i32,
}

impl Partition {
    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number, from 0.
    pub fn number(&self) -> i32 {
        self.number
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) type Header = (String, Option<Vec<u8>>);

/// One record. It owns its bytes, so keeping it keeps no fetch buffer alive.
#[derive(Debug, Clone)]
pub struct Message {
    pub(crate) partition: Partition,
    pub(crate) offset: Offset,
    pub(crate) timestamp: Option<i64>,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<Header>,
}

impl Message {
    /// The partition that it came from.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Its place there.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// The time that its producer or broker gave it, in milliseconds from the Unix epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    /// Its key.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// Its value, which a tombstone lacks.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// Its headers, in order. Bytes of a name that are not UTF-8 are replaced.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.headers.iter().map(|(name, value)| (&name[..], value.as_deref()))
    }
}

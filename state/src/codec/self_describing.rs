use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::serde_name::serde_name;
use super::{Codec, EncodeAs};
use crate::{Error, Result};

/// Stores a serde type with its field names, as MessagePack.
///
/// It is larger and slower than [`Serde`](crate::Serde), and is for the types that need names:
/// `untagged` and `tag = ".."` enums, `flatten`, `skip_serializing_if` and `serde_json::Value`. A
/// struct that is no key may also gain fields that have a `#[serde(default)]`. As in JSON,
/// `Some(None)` and `Some(())` read back as `None`.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::{Backend, SelfDescribing};
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// #[serde(tag = "type")]
/// enum Event {
///     Click { x: u32 },
/// }
///
/// let mut backend = Backend::open(&dir)?;
/// let latest = backend.value::<u32, SelfDescribing<Event>>("latest")?;
/// latest.put(&mut backend, &7, &SelfDescribing(&Event::Click { x: 1 }))?;
/// assert_eq!(latest.get(&mut backend, &7)?, Some(SelfDescribing(Event::Click { x: 1 })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SelfDescribing<T>(pub T);

impl<T: Serialize + DeserializeOwned> Codec for SelfDescribing<T> {
    fn type_name() -> String {
        format!("SelfDescribing<{}>", serde_name::<T>(false))
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        EncodeAs::<Self>::encode_as(&SelfDescribing(&self.0), out)
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        rmp_serde::from_read(input).map(Self).map_err(Error::codec)
    }
}

impl<T: Serialize + DeserializeOwned> EncodeAs<SelfDescribing<T>> for SelfDescribing<&T> {
    fn encode_as(&self, out: &mut Vec<u8>) -> Result<()> {
        rmp_serde::encode::write_named(out, self.0).map_err(|error| {
            Error::codec(format_args!("cannot encode a {}: {error}", std::any::type_name::<T>()))
        })
    }

    fn encode_value_as(&self, out: &mut Vec<u8>) -> Result<()> {
        EncodeAs::<SelfDescribing<T>>::encode_as(self, out)
    }
}

impl<T> Deref for SelfDescribing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for SelfDescribing<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::serde_name::serde_name;
use super::{Codec, EncodeAs, key_from};
use crate::{Error, Result};

/// Stores a serde type, in the postcard format.
///
/// Calls take a `Serde<T>` or a `Serde<&T>`. Serde's names for `T` and for its fields are stored
/// with the state, so adding, removing or reordering a field needs a
/// [migration](crate::Backend::migrate), and a mere renaming needs `#[serde(rename = "..")]`. A
/// change within a field, variant, tuple or map is not noticed until decoding fails: put a version
/// in the type's name or in the state's [schema](crate::StateSpec::schema).
///
/// Postcard stores no field names, so it cannot read back `untagged` or `tag = ".."` enums,
/// `flatten`, `skip_serializing_if` or `serde_json::Value`. Store those as
/// [`SelfDescribing`](crate::SelfDescribing). A debug build decodes what it writes, and refuses a
/// value that fails.
///
/// As a key it has no useful order, and equal values must serialize equally, which a `HashMap`
/// does not.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use slackwater_state::{Backend, Serde};
///
/// let mut backend = Backend::open(&dir)?;
/// let routes = backend.value::<u32, Serde<Vec<(f32, f32)>>>("routes")?;
/// routes.put(&mut backend, &7, &Serde(vec![(0.5, 1.5)]))?;
/// assert_eq!(routes.get(&mut backend, &7)?, Some(Serde(vec![(0.5, 1.5)])));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serde<T>(pub T);

impl<T: Serialize + DeserializeOwned> Codec for Serde<T> {
    fn type_name() -> String {
        format!("Serde<{}>", serde_name::<T>(true))
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        EncodeAs::<Self>::encode_as(&Serde(&self.0), out)
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        let (value, rest) = postcard::take_from_bytes(input).map_err(Error::codec)?;
        *input = rest;
        Ok(Self(value))
    }
}

impl<T: Serialize + DeserializeOwned> EncodeAs<Serde<T>> for Serde<&T> {
    fn encode_as(&self, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        postcard::serialize_with_flavor(self.0, Append(out)).map_err(|error| {
            Error::codec(format_args!("cannot encode a {}: {error}", std::any::type_name::<T>()))
        })?;
        if cfg!(debug_assertions) && key_from::<Serde<T>>(&out[start..]).is_err() {
            return Err(Error::codec(format_args!(
                "a {} could not be read back: postcard cannot store `tag`, `untagged`, `flatten`, \
                 `skip_serializing_if` or JSON values; store the type as `SelfDescribing`",
                std::any::type_name::<T>()
            )));
        }
        Ok(())
    }

    fn encode_value_as(&self, out: &mut Vec<u8>) -> Result<()> {
        EncodeAs::<Serde<T>>::encode_as(self, out)
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

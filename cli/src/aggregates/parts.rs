use slackwater_windowing::state::Result;
use slackwater_windowing::{Codec, EncodeAs, Serde};
use smallvec::SmallVec;

use super::part::Part;

/// A part for each call. One is made for each row, so a single one takes no allocation.
#[derive(Debug, Clone)]
pub(crate) struct Parts(pub(super) SmallVec<[Part; 1]>);

impl Codec for Parts {
    fn type_name() -> String {
        "Parts".into()
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        (self.0.len() as u32).encode(out)?;
        self.0.iter().try_for_each(|part| EncodeAs::<Serde<Part>>::encode_as(&Serde(part), out))
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> Result<Self> {
        let mut parts = SmallVec::new();
        for _ in 0..u32::decode(input)? {
            parts.push(Serde::<Part>::decode(input)?.0);
        }
        Ok(Self(parts))
    }
}

use std::fmt;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::codec::Route;
use crate::{EncodeAs, Error, Result};

/// Stored in every checkpoint: state placed by another hash could not be found again.
pub(crate) const HASH_NAME: &str = "xxh3-64";

/// A job's number of key groups, and the range of them that one backend owns.
///
/// A key belongs to one group for good, and rescaling moves whole groups. So the count is fixed
/// for the life of the state, and is the highest parallelism it can reach.
///
/// ```
/// use slackwater_state::KeyGroups;
///
/// let job = KeyGroups::new(128)?;
/// assert_eq!(job.share(1, 3)?.owned(), 43..86);
/// let group = job.group_of("ada")?;
/// let instance = job.instance_of(group, 3)?;
/// assert!(job.share(instance, 3)?.owns(group));
/// # Ok::<(), slackwater_state::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyGroups {
    count: u16,
    start: u16,
    end: u16,
}

/// All of 128 groups.
impl Default for KeyGroups {
    fn default() -> Self {
        Self { count: 128, start: 0, end: 128 }
    }
}

impl KeyGroups {
    /// The most groups a job can have.
    pub const MAX_COUNT: u16 = 1 << 15;

    /// All of `count` groups. Fails unless that is 1 to [`MAX_COUNT`](Self::MAX_COUNT).
    pub fn new(count: u16) -> Result<Self> {
        if !(1..=Self::MAX_COUNT).contains(&count) {
            let most = Self::MAX_COUNT;
            return Err(Error::invalid(format!("a job has 1 to {most} key groups, not {count}")));
        }
        Ok(Self { count, start: 0, end: count })
    }

    /// Just the groups in `range`. Fails if it is empty or not all owned.
    pub fn only(self, range: Range<u16>) -> Result<Self> {
        if range.is_empty() || range.start < self.start || range.end > self.end {
            return Err(Error::invalid(format!("{range:?} is not a non-empty part of {self}")));
        }
        Ok(Self { start: range.start, end: range.end, ..self })
    }

    /// The groups of one of `parallelism` instances that split these evenly.
    /// Fails if there is no such instance, or there are more instances than groups.
    pub fn share(self, instance: usize, parallelism: usize) -> Result<Self> {
        let len = self.owned().len();
        if instance >= parallelism || parallelism > len {
            let message =
                format!("{self} cannot give a share to instance {instance} of {parallelism}");
            return Err(Error::invalid(message));
        }
        // The rounding is part of the format: it says which groups an async shard holds.
        let edge = |instance: usize| self.start + (instance * len).div_ceil(parallelism) as u16;
        self.only(edge(instance)..edge(instance + 1))
    }

    /// The instance whose [`share`](Self::share) holds `group`.
    /// Fails if the group is not owned, or there are no such shares.
    #[inline]
    pub fn instance_of(self, group: u16, parallelism: usize) -> Result<usize> {
        let len = self.owned().len();
        if parallelism == 0 || parallelism > len {
            return Err(Error::invalid(format!("{self} cannot be split {parallelism} ways")));
        }
        Ok(usize::from(self.require(group)? - self.start) * parallelism / len)
    }

    /// The group of `key`, owned or not. Fails only if the key cannot be encoded.
    pub fn group_of<K>(self, key: &(impl EncodeAs<K> + ?Sized)) -> Result<u16> {
        self.append_key(&mut Vec::new(), key)
    }

    /// The number of groups in the whole job.
    pub fn count(self) -> u16 {
        self.count
    }

    /// The owned groups.
    #[inline]
    pub fn owned(self) -> Range<u16> {
        self.start..self.end
    }

    /// Whether `group` is owned.
    #[inline]
    pub fn owns(self, group: u16) -> bool {
        self.owned().contains(&group)
    }

    /// Appends `key` to `out` and gives its group.
    #[inline(always)]
    pub(crate) fn append_key<K>(
        self,
        out: &mut Vec<u8>,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<u16> {
        let start = out.len();
        let route = key.encode_routed_as(out)?;
        Ok(self.route(&out[start..route.key_end], route))
    }

    /// The group of an encoded key, which is given without its namespace.
    #[inline(always)]
    pub(crate) fn route(self, key: &[u8], route: Route) -> u16 {
        match route.group {
            Some(group) => group,
            None => (((xxh3_64(key) >> 32) * u64::from(self.count)) >> 32) as u16,
        }
    }

    #[inline]
    pub(crate) fn require(self, group: u16) -> Result<u16> {
        if self.owns(group) { Ok(group) } else { Err(self.foreign(group)) }
    }

    #[cold]
    fn foreign(self, group: u16) -> Error {
        Error::invalid(format!(
            "key group {group} belongs to another instance: this one has {self}"
        ))
    }
}

impl fmt::Display for KeyGroups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key groups {:?} of {}", self.owned(), self.count)
    }
}

/// How to find the group of a key that was just appended to a buffer.
#[derive(Debug, Clone, Copy)]
pub struct Route {
    /// Where in the buffer the key ends and its namespace, if any, begins.
    pub(crate) key_end: usize,
    /// The group, if the caller supplied it.
    pub(crate) group: Option<u16>,
}

impl Route {
    #[inline]
    pub(crate) fn hashed(key_end: usize) -> Self {
        Self { key_end, group: None }
    }
}

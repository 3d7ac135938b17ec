//! Searching short sorted lists.

/// As `partition_point`. A few items are counted, which takes neither a branch nor a load that waits
/// for another.
#[inline(always)]
pub(crate) fn count_leading<T>(items: &[T], is_leading: impl Fn(&T) -> bool) -> usize {
    const MOST_COUNTED: usize = 16;
    if items.len() > MOST_COUNTED {
        return items.partition_point(is_leading);
    }
    items.iter().map(|item| usize::from(is_leading(item))).sum()
}

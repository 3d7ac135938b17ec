//! A sorted map that holds its first entry inline, since most write sets change one key.

use std::collections::BTreeMap;
use std::ops::Bound;

use slackwater_engine::KeyRange;

use crate::codec::Owned;

#[derive(Debug)]
pub(super) enum SmallMap<V> {
    Inline(Option<(Owned, V)>),
    Tree(BTreeMap<Owned, V>),
}

impl<V: Default> SmallMap<V> {
    pub(super) fn new() -> Self {
        Self::Inline(None)
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&V> {
        match self {
            Self::Inline(entry) => entry.as_ref().filter(|it| *it.0 == *key).map(|it| &it.1),
            Self::Tree(tree) => tree.get(key),
        }
    }

    pub(super) fn get_or_default(&mut self, key: Owned) -> &mut V {
        if let Self::Inline(entry) = self
            && let Some(other) = entry.take_if(|it| it.0 != key)
        {
            *self = Self::Tree(BTreeMap::from([other]));
        }
        match self {
            Self::Inline(entry) => &mut entry.get_or_insert_with(|| (key, V::default())).1,
            Self::Tree(tree) => tree.entry(key).or_default(),
        }
    }

    pub(super) fn remove(&mut self, key: &[u8]) {
        match self {
            Self::Inline(entry) => drop(entry.take_if(|it| *it.0 == *key)),
            Self::Tree(tree) => drop(tree.remove(key)),
        }
    }

    /// In order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Owned, &V)> {
        let (inline, tree) = match self {
            Self::Inline(entry) => (entry.as_ref(), None),
            Self::Tree(tree) => (None, Some(tree)),
        };
        inline.map(|(key, value)| (key, value)).into_iter().chain(tree.into_iter().flatten())
    }

    /// The entries in `range`, in order.
    pub(super) fn within(
        &self,
        range: &KeyRange,
    ) -> impl DoubleEndedIterator<Item = (&Owned, &V)> + use<'_, V> {
        let (start, end) = (range.start(), range.end().map(|end| end.max(range.start())));
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        let (inline, tree) = match self {
            Self::Inline(entry) => (entry.as_ref().filter(|it| range.contains(&it.0)), None),
            Self::Tree(tree) => (None, Some(tree.range::<[u8], _>(bounds))),
        };
        inline.map(|(key, value)| (key, value)).into_iter().chain(tree.into_iter().flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_as_a_tree_does_before_and_after_it_becomes_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut small, mut tree) = (SmallMap::<u32>::new(), BTreeMap::<Owned, u32>::new());
            for _ in 0..8 {
                let key = Owned::from_slice(&[random.u8(..3)]);
                if random.bool() {
                    *small.get_or_default(key.clone()) += 1;
                    *tree.entry(key).or_default() += 1;
                } else {
                    small.remove(&key);
                    tree.remove(&key);
                }
                for probe in (0..4).map(|byte| Owned::from_slice(&[byte])) {
                    assert_eq!(small.get(&probe), tree.get(&probe));
                    assert!(
                        small
                            .within(&KeyRange::starting_at(&probe))
                            .eq(tree.range(probe.clone()..))
                    );
                }
            }
        }
    }
}

//! Finds the group of a short prefix in one step, for a memtable with few groups.

/// A direct-mapped cache. Key groups are consecutive numbers, so they never collide.
#[derive(Debug, Default)]
pub(super) struct Shortcuts {
    /// A prefix's code and its group's number; the code 0 is a free place.
    places: Vec<(u32, u32)>,
}

impl Shortcuts {
    const MOST: usize = 1 << 16;

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.places[..])
    }

    #[inline(always)]
    fn code(prefix: &[u8]) -> Option<u32> {
        match *prefix {
            [] => Some(1),
            [only] => Some(u32::from_be_bytes([0, 0, 1, only])),
            [high, low] => Some(u32::from_be_bytes([0, 1, high, low])),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, prefix: &[u8]) -> Option<usize> {
        let code = Self::code(prefix)?;
        let &(stored, number) =
            self.places.get(code as usize & self.places.len().wrapping_sub(1))?;
        (stored == code).then_some(number as usize)
    }

    pub(super) fn set(&mut self, prefix: &[u8], number: usize, groups: usize) {
        let Some(code) = Self::code(prefix) else { return };
        if self.places.len() < groups.min(Self::MOST) {
            self.places = vec![(0, 0); groups.next_power_of_two()];
        }
        let place = code as usize & (self.places.len() - 1);
        self.places[place] = (code, number as u32);
    }

    pub(super) fn clear(&mut self) {
        self.places = Vec::new();
    }
}

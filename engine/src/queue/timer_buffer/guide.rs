//! Finds most buckets from one word of a position, without a search.
//!
//! The span of the fences' words is cut into equal cells, and a table gives each cell's buckets. Only a
//! word that falls between two fences of one cell, or on one, needs a search.

#[derive(Debug)]
pub(super) struct Guide {
    cells: Vec<Cell>,
    /// The cells span the words from `least` to `least + span`, stretched by `stretch` bits to all 64.
    least: u64,
    span: u64,
    stretch: u32,
}

#[derive(Debug, Clone, Copy)]
struct Cell {
    /// The buckets of what is below and above all fences in the cell.
    buckets: [u16; 2],
    /// Where in the cell its first fence is, and how much further its last.
    first: u16,
    extent: u16,
}

const CELLS_PER_FENCE: usize = 4;
const MOST_CELLS: usize = 1 << 16;

impl Guide {
    pub(super) const MEMORY_PER_FENCE: usize = CELLS_PER_FENCE * size_of::<Cell>();

    /// For the fences from number `start` on, by a word of each that never falls. It knows nothing if
    /// there are more buckets than a cell can name.
    pub(super) fn new(start: usize, fences: &[u128], word: impl Fn(u128) -> u64) -> Self {
        let [first, last] = [fences.first(), fences.last()].map(|it| it.copied().map_or(0, &word));
        // With a margin, so that words beyond the fences do not fall on one.
        let margin = ((last - first) >> 6) + 1;
        let least = first.saturating_sub(margin);
        let span = last.saturating_add(margin) - least;
        let scale = Self { cells: Vec::new(), least, span, stretch: span.leading_zeros() };
        let Ok(end) = u16::try_from(start + fences.len()) else { return scale };

        let len = (CELLS_PER_FENCE * fences.len()).clamp(16, MOST_CELLS);
        // Places are mostly even, so an empty cell seldom asks for a needless search.
        let empty = |bucket| Cell { buckets: [bucket; 2], first: 1, extent: 0 };
        let mut cells = Vec::with_capacity(len);
        for (below, &fence) in (start as u16..end).zip(fences) {
            let (at, place) = scale.locate(word(fence), len);
            if at >= cells.len() {
                cells.resize(at, empty(below));
                cells.push(Cell { first: place, ..empty(below) });
            }
            let cell = &mut cells[at];
            (cell.buckets[1], cell.extent) = (below + 1, place - cell.first);
        }
        cells.resize(len, empty(end));
        Self { cells, ..scale }
    }

    /// The cell, and the place in it.
    #[inline(always)]
    fn locate(&self, word: u64, cells: usize) -> (usize, u16) {
        let fraction = word.saturating_sub(self.least).min(self.span) << self.stretch >> 32;
        let place = fraction * cells as u64;
        ((place >> 32) as usize, (place >> 16) as u16)
    }

    /// A bucket, and whether it is surely the word's.
    #[inline(always)]
    pub(super) fn guess(&self, word: u64) -> (u32, bool) {
        let (cell, place) = self.locate(word, self.cells.len());
        let Some(Cell { buckets, first, extent }) = self.cells.get(cell) else { return (0, false) };
        (buckets[usize::from(place > *first)].into(), place.wrapping_sub(*first) > *extent)
    }
}

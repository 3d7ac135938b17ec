//! The operators over one input.

mod aggregate;
mod dedup;
mod over;
mod sort;
mod sorted_aggregate;
mod top;

pub use aggregate::WindowAggregate;
pub use dedup::{Dedup, Keep};
pub use over::{Frame, Over, OverResult};
pub use sort::{RowTicket, SortBuffer, Sorted};
pub use sorted_aggregate::{Rows, SortedAggregate};
pub use top::{Ranked, TopN};

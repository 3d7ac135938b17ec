//! A single-writer LSM tree for stream processing state.

//! The native half of the state backend for Apache Flink. `docs/flink.md` describes the whole.
//!
//! Java holds numbered `handles`, never pointers. It queues writes as `request`s, and
//! hands them to its `session` together with the next read. Only `exports` knows of the JVM.

mod cut;
mod exports;
mod fault;
mod handles;
mod metrics;
mod opening;
mod page;
mod request;
mod session;

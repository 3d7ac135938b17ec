//! The output never depends on how much of the state fits in memory.

use std::fmt::Write;

use crate::folder::Folder;

/// With this delay no window closes before the end, and each job holds several MiB.
const COMMON: &str = "--time ts --time-format ms --key k --delay 1h";

fn same_in_any_memory(job: &str) {
    let (mut random, mut file) = (fastrand::Rng::with_seed(1), "ts,k,v\n".to_owned());
    for _ in 0..40_000 {
        let (time, key) = (random.u32(..100_000), random.u32(..30_000));
        writeln!(file, "{time},customer-{key},{}.{}", random.i32(-99..99), random.u8(..)).unwrap();
    }
    let folder = Folder::with(file);
    let [tight, plenty] =
        ["1MiB", "1GiB"].map(|size| folder.results(&format!("{job} {COMMON} --memory {size}")));
    assert!(plenty.len() > 1 << 20, "the results alone are more than the budget");
    assert!(tight == plenty, "{job}");
}

#[test]
fn aggregate() {
    let calls = "--agg count(*),sum(v),avg(v),min(v),first(v),last(v)";
    same_in_any_memory(&format!("aggregate in.csv --window tumble:20s {calls}"));
    same_in_any_memory(&format!("aggregate in.csv --window slide:40s/20s {calls},median(v)"));
    same_in_any_memory(&format!("aggregate in.csv --window session:10s {calls},count_distinct(v)"));
}

#[test]
fn top_dedup_sort_and_over() {
    same_in_any_memory("top in.csv --window tumble:50s -n 2 --order-by v");
    same_in_any_memory("dedup in.csv --window tumble:50s --keep last");
    same_in_any_memory("sort in.csv");
    same_in_any_memory("over in.csv --range 30s --agg sum(v),lag(v)");
}

#[test]
fn joins() {
    same_in_any_memory("join in.csv in.csv --window tumble:10s");
    same_in_any_memory("join in.csv in.csv --between 1s..9s --kind full");
    same_in_any_memory("join in.csv in.csv --as-of");
}

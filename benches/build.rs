//! Completes the link to a prebuilt RocksDB, so that the harness also runs outside `benches/compare`.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    let is_set = |name| std::env::var_os(name).is_some();
    if let Ok(dir) = std::env::var("ROCKSDB_LIB_DIR")
        && is_set("CARGO_FEATURE_PEERS")
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
        if is_set("ROCKSDB_STATIC") {
            // An archive does not name the libraries that it needs. These are conda-forge's.
            for library in ["libsnappy.so.1", "liblz4.so.1", "libzstd.so.1", "libz.so.1"] {
                println!("cargo::rustc-link-arg=-l:{library}");
            }
        }
    }
}

//! Sets how the library is linked.

fn main() {
    // The JVM unloads a library with its class loader, whatever threads are still inside it.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}

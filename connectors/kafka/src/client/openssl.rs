//! Keeps OpenSSL usable until the process is gone.
//!
//! By default it frees its locks at exit, and one of librdkafka's threads that takes one then
//! crashes. Only the first call into OpenSSL can turn that off. The program may have other users of
//! it, so the call is made before `main`. It loads no settings.

#![expect(unsafe_code, reason = "a call into OpenSSL before `main`")]

use std::ffi::{c_int, c_void};
use std::ptr;

const OPENSSL_INIT_NO_ATEXIT: u64 = 0x8_0000;

unsafe extern "C" {
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
}

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn skip_cleanup_at_exit() {
        // SAFETY: the settings may be null, and nothing of Rust's runtime is used.
        unsafe { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, ptr::null()) };
    }
}

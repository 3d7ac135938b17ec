//! What each cargo feature adds. `raw.rs` reads the compressed batches.

use slackwater_kafka::{ErrorKind, SourceOptions};

use crate::cluster::{Cluster, FRESH};
use crate::refusals::assert_refused;

#[test]
fn the_build_supports_what_its_features_say() {
    let cluster = Cluster::new(1);
    let has_tls = cfg!(feature = "tls");
    for (feature, is_built) in [
        ("snappy,lz4,sasl_plain", true),
        ("ssl", has_tls),
        ("sasl_scram", has_tls),
        ("sasl_gssapi", cfg!(feature = "gssapi")),
        ("gzip", cfg!(feature = "gzip")),
        ("zstd", cfg!(feature = "zstd")),
        ("oidc", false),
    ] {
        let config = cluster.config().option("builtin.features", feature);
        assert_eq!(SourceOptions::new().open(&config, "t", FRESH).is_ok(), is_built, "{feature}");
    }
    if !has_tls {
        let config = cluster.config().option("sasl.password", "hunter2");
        let over = |protocol| config.clone().option("security.protocol", protocol);
        assert_refused(&over("sasl_ssl"), "t", ErrorKind::InvalidInput, "cargo feature");
        let scram = over("sasl_plaintext").option("sasl.mechanism", "SCRAM-SHA-256");
        assert_refused(&scram, "t", ErrorKind::InvalidInput, "cargo feature");
    }
}

#[test]
#[cfg(feature = "tls")]
fn tls_and_scram_each_start_their_exchange() {
    use std::io::Read;

    use crate::cluster::ms;
    use crate::front::Front;

    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = Cluster::config_at(&mute.local_addr().unwrap().to_string()).timeout(ms(2_000));
    let config = config.option("security.protocol", "ssl");
    assert_refused(&config, "t", ErrorKind::Unreachable, "no answer");
    let mut record = [0; 2];
    mute.accept().unwrap().0.read_exact(&mut record).unwrap();
    assert_eq!(record, [22, 3], "a TLS handshake starts so");

    let cluster = Cluster::new(1);
    let config = Cluster::config_at(&Front::of(&cluster.mock()).address)
        .timeout(ms(2_000))
        .option("security.protocol", "sasl_plaintext")
        .option("sasl.mechanism", "SCRAM-SHA-256")
        .option("sasl.username", "ada")
        .option("sasl.password", "hunter2");
    assert_refused(&config, "t", ErrorKind::Denied, "Bad password");
}

/// librdkafka's threads draw random numbers from OpenSSL at any time, also while the process exits.
#[test]
#[cfg(feature = "tls")]
#[expect(unsafe_code, reason = "calls into OpenSSL and the C library")]
fn openssl_still_works_while_the_process_exits() {
    use std::{env, process};

    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
        fn RAND_bytes(bytes: *mut u8, len: i32) -> i32;
    }
    extern "C" fn draw() {
        // SAFETY: one byte is asked for, and there is room for one.
        println!("OpenSSL says {}", unsafe { RAND_bytes(&mut 0, 1) });
    }

    if env::var_os("IS_CHILD").is_some() {
        // Handlers run in reverse, so this one comes after any of OpenSSL's.
        assert_eq!(atexit(draw), 0);
        // The cluster's clients use OpenSSL before the connector makes one.
        let cluster = Cluster::new(1);
        let _source = SourceOptions::new().open(&cluster.config(), "t", FRESH).unwrap();
        process::exit(0);
    }
    let mut child = process::Command::new(env::current_exe().unwrap());
    child.args(["openssl_still_works", "--nocapture"]).env("IS_CHILD", "1");
    let output = child.output().unwrap();
    assert!(output.status.success() && output.stdout.ends_with(b"OpenSSL says 1\n"), "{output:?}");
}

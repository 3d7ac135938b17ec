//! As much of HTTP as a scraper needs: one page, and one request for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::console::tell;
use crate::error::{Result, Stop};

/// So that a client that says nothing does not hold up the others.
const THREADS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 16 << 10;

pub(super) fn serve(
    address: SocketAddr,
    page: impl Fn() -> String + Send + Sync + 'static,
) -> Result<()> {
    let failed = |error| Stop::at(format_args!("cannot serve metrics at {address}"), error);
    let shared = Arc::new((TcpListener::bind(address).map_err(failed)?, page));
    for _ in 0..THREADS {
        let shared = shared.clone();
        let accept = move || loop {
            match shared.0.accept() {
                Ok((client, _)) => drop(answer(&client, &shared.1)),
                Err(_) => thread::sleep(TIMEOUT),
            }
        };
        thread::Builder::new().name("metrics".into()).spawn(accept).map_err(failed)?;
    }
    tell(format_args!("metrics are at http://{}/metrics", shared.0.local_addr().map_err(failed)?));
    Ok(())
}

fn answer(mut client: &TcpStream, page: &impl Fn() -> String) -> io::Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    let mut lines = BufReader::new(client.take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next().transpose()?.unwrap_or_default();
    // Closing with bytes unread would reset the connection.
    while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}

    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/" | "/metrics")) => ("200 OK", page()),
        (Some("GET" | "HEAD"), _) => ("404 Not Found", "try /metrics\n".into()),
        _ => ("501 Not Implemented", "try GET /metrics\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == Some("HEAD") { "" } else { &body }
    );
    client.write_all(response.as_bytes())
}

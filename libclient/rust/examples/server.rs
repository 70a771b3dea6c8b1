//! A tokio HTTP server with a span for each request. It prints its port, and stops when its input ends.
//! `GET /N` waits N % 5 milliseconds, and fails if N is 13.

use std::io::{self, Read};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tracing::{error, field, info_span, Instrument, Span};
use tracing_subscriber::prelude::*;

async fn query(n: u64) {
    tokio::time::sleep(Duration::from_millis(n % 5)).await;
    Span::current().record("answer", n);
}

async fn handle(n: u64) -> &'static str {
    query(n).instrument(info_span!("query", n, answer = field::Empty)).await;
    let audit = tokio::spawn(tokio::task::yield_now().instrument(info_span!("audit", n)));
    if audit.await.is_err() || n == 13 {
        error!("unlucky number");
        return "500 Internal Server Error";
    }
    "200 OK"
}

async fn serve(stream: TcpStream) -> io::Result<()> {
    let mut lines = BufReader::new(stream).lines();
    let mut n = 0;
    while let Some(line) = lines.next_line().await? {
        if let Some(path) = line.strip_prefix("GET /") {
            n = path.split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(0);
        } else if line.is_empty() {
            let status = handle(n).instrument(info_span!("request", n)).await;
            let response = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
            lines.get_mut().write_all(response.as_bytes()).await?;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    tracing_subscriber::registry().with(tracing_traced::layer()).init();

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    println!("{}", listener.local_addr()?.port());
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    io::stdin().read_to_end(&mut Vec::new()).map(drop)
}

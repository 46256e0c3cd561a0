//! A gateway on loopback that has one file, and misbehaves as told. Under `/keys/` it is a mirror.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::NAME;

pub const CID: &str = "QmTheFile";

/// How the gateway answers one request.
#[derive(Clone, Copy)]
pub enum Behaviour {
    Correct,
    Status(u16),
    /// Sends an HTML error page with status 200.
    WebPage,
    /// Hangs up after this many bytes of the body.
    Cut(usize),
    /// Sends the whole file, or this many bytes of it.
    IgnoresRange(usize),
    /// Changes the byte at this offset in the file.
    Flips(usize),
    /// Says that the file is this long.
    Claims(u64),
    /// Sends the start of the file, whatever was asked.
    WrongRange,
    Redirects,
    /// Never answers.
    Stalls,
}

pub struct Gateway {
    pub url: String,
    /// The range of each request so far.
    pub requests: Arc<Mutex<Vec<Range<usize>>>>,
    /// How many other requests were for a path that it does not have.
    pub strays: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Gateway {
    /// `behaviour` is given the number of each request, from 0.
    pub async fn start(file: &[u8], behaviour: fn(usize) -> Behaviour) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/ipfs/", listener.local_addr().unwrap());
        let (file, requests) = (Arc::<[u8]>::from(file), Arc::<Mutex<Vec<_>>>::default());
        let strays = Arc::<AtomicUsize>::default();
        let (log, counted) = (requests.clone(), strays.clone());
        let server = tokio::spawn(async move {
            loop {
                let (mut socket, _) = listener.accept().await.unwrap();
                let (file, log, strays) = (file.clone(), log.clone(), counted.clone());
                tokio::spawn(async move {
                    let (path, range) = read_request(&mut socket, file.len()).await?;
                    if path != format!("/ipfs/{CID}") && path != format!("/keys/{NAME}") {
                        assert!(
                            !path.starts_with("/ipfs/"),
                            "a gateway was asked for {path}"
                        );
                        strays.fetch_add(1, Ordering::SeqCst);
                        let missing = answer(&file, range, Behaviour::Status(404));
                        return socket.write_all(&missing).await.ok();
                    }
                    let number = {
                        let mut log = log.lock().unwrap();
                        log.push(range.clone());
                        log.len() - 1
                    };
                    if matches!(behaviour(number), Behaviour::Stalls) {
                        std::future::pending::<()>().await;
                    }
                    socket
                        .write_all(&answer(&file, range, behaviour(number)))
                        .await
                        .ok()
                });
            }
        });
        Self {
            url,
            requests,
            strays,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub fn bytes_asked(&self) -> usize {
        self.requests.lock().unwrap().iter().map(Range::len).sum()
    }
}

async fn read_request(socket: &mut TcpStream, length: usize) -> Option<(String, Range<usize>)> {
    let mut lines = BufReader::new(socket).lines();
    let line = lines.next_line().await.ok()??;
    let path = line.strip_prefix("GET ")?.strip_suffix(" HTTP/1.1")?;
    let mut range = 0..length;
    while let Some(line) = lines
        .next_line()
        .await
        .ok()?
        .filter(|line| !line.is_empty())
    {
        if let Some((first, last)) = line
            .strip_prefix("range: bytes=")
            .and_then(|r| r.split_once('-'))
        {
            range = first.parse().unwrap()..last.parse::<usize>().unwrap() + 1;
        }
    }
    Some((path.to_owned(), range))
}

fn answer(file: &[u8], range: Range<usize>, behaviour: Behaviour) -> Vec<u8> {
    let message = |status: u16, header: &str, body: &[u8], sent: usize| {
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\n{header}\r\ncontent-length: {length}\r\n\r\n"
        );
        [head.as_bytes(), &body[..sent.min(length)]].concat()
    };
    let part = |file: &[u8], range: Range<usize>, total: u64, sent| {
        let header = format!(
            "content-range: bytes {}-{}/{total}",
            range.start,
            range.end - 1
        );
        message(206, &header, &file[range], sent)
    };
    let (total, all) = (file.len() as u64, usize::MAX);
    let page = |status| {
        message(
            status,
            "content-type: text/html",
            b"<html>Sorry</html>",
            all,
        )
    };
    match behaviour {
        Behaviour::Correct if range.len() == file.len() => {
            message(200, "accept-ranges: bytes", file, all)
        }
        Behaviour::Correct | Behaviour::Stalls => part(file, range, total, all),
        Behaviour::Status(status) => page(status),
        Behaviour::WebPage => page(200),
        Behaviour::Cut(sent) => part(file, range, total, sent),
        Behaviour::IgnoresRange(sent) => message(200, "accept-ranges: none", file, sent),
        Behaviour::Flips(offset) => {
            let mut file = file.to_vec();
            file[offset] ^= 1;
            part(&file, range, total, all)
        }
        Behaviour::Claims(total) => part(file, range, total, all),
        Behaviour::WrongRange => part(file, 0..range.len(), total, all),
        Behaviour::Redirects => message(302, &format!("location: /ipfs/{CID}"), b"", all),
    }
}
